"""The process-wide settings that a command chooses and the library leaves alone."""

import ctypes
import glob
import logging
import os
import platform
import re
import warnings
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

MAX_CPU_DEVICES = 8  # beyond this, a batch's share is too small to pay for the exchanges
UNREADABLE = "Error reading persistent compilation cache entry for '([^']+)'"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h


def start_jax(spread_over_cores: bool = True) -> None:
    """Keep compiled programs between runs, and make each CPU core a device.

    JAX reads these variables when it is imported, and a user's own values stand.
    """
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("sedjax") / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    _heal_compile_cache()
    if spread_over_cores and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(min(_cores(), MAX_CPU_DEVICES)))


def answer_at_once() -> None:
    """After `start_jax`, for a stream: a small call is slower on another thread."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)


def join_hosts() -> None:
    """After `start_jax`. The first host speaks for all, except of errors."""
    from sedjax import devices
    from sedjax.cli.stopping import the_watch

    if devices.cluster(os.environ) is None:
        return
    watch = the_watch()  # a signal may come while the others are awaited
    devices.join_hosts()
    watch.look_out_for_others()  # only now, as JAX's account of a failure to join is of use
    if not devices.is_first_host():
        logging.getLogger("sedjax").setLevel(logging.ERROR)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _heal_compile_cache() -> None:
    """Replace the entries of JAX's compile cache that a kill or a full disk cut short.

    JAX writes an entry in place, and never over one that exists, so a broken one would stay. It
    warns of one just before it compiles the program again: an entry removed then is written anew.
    Sound entries cost nothing, as none is looked at until JAX complains.
    """
    show = warnings.showwarning

    def heal_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
        complaint = re.match(UNREADABLE, str(message))
        if not (complaint and _remove_broken(program=complaint[1])):
            show(message, *details, **options)

    warnings.filterwarnings("always", UNREADABLE)  # programs share names, and so warnings
    warnings.showwarning = heal_or_show


def _remove_broken(program: str) -> bool:
    """Whether there were any. The warning names the program, but not the entry."""
    import jax

    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    try:
        entries = folder.glob(f"{glob.escape(program)}-*-cache")
        broken = [entry for entry in entries if not _is_whole(entry.read_bytes())]
        for entry in broken:
            entry.unlink(missing_ok=True)
    except OSError, ImportError:  # JAX's warning stands
        return False
    return bool(broken)


def _is_whole(entry: bytes) -> bool:
    from jax._src.compilation_cache import decompress_executable

    try:
        return bool(decompress_executable(entry))
    except Exception:  # of zlib or zstd, whichever JAX has found
        return False


def keep_memory_flat() -> None:
    """Left alone, glibc keeps freed chunks for each of XLA's threads: 25% more after ten hours."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_ARENA_MAX, 1)
    mallopt(M_MMAP_THRESHOLD, 12 * 2**20)  # above a window of audio, which is cheaper to reuse
    mallopt(M_TRIM_THRESHOLD, 64 * 2**20)
