"""Keep the allocator from hoarding over a long recording. Process-wide, so only commands do it."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from malloc.h


def keep_memory_flat() -> None:
    """Left alone, glibc keeps freed chunks for each of XLA's threads: 25% more after ten hours."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_ARENA_MAX, 1)
    mallopt(M_MMAP_MAX, 0)  # a window's buffers are cheaper to reuse than to map afresh
    mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
