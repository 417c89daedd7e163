"""Keep the allocator from hoarding over a long recording. Process-wide, so only commands do it."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h


def keep_memory_flat() -> None:
    """Left alone, glibc keeps freed chunks for each of XLA's threads: 25% more after ten hours."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_ARENA_MAX, 1)
    mallopt(M_MMAP_THRESHOLD, 12 * 2**20)  # above a window of audio, which is cheaper to reuse
    mallopt(M_TRIM_THRESHOLD, 64 * 2**20)
