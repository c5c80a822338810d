"""Tuning glibc's allocator for large tensors."""

import ctypes
import platform

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = 1, -1, -3, -8
_SETTINGS = {
    _M_TRIM_THRESHOLD: 2**31 - 1,
    # Larger blocks are rare. Kept, they would leave gaps that add up to a gigabyte.
    _M_MMAP_THRESHOLD: 64 << 20,
    # A further thread's own arena could not keep more than 64 MB in one piece.
    _M_ARENA_MAX: 1,
    # Aligning a tensor leaves slivers beside it. Kept in the fast bins, they would stop its place from being reused.
    _M_MXFAST: 0,
}


def keep_freed_memory() -> None:
    """Glibc returns each large tensor to the system, and faulting its pages in again costs as much as convolving.

    This changes the whole process, so only the commands call it.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def return_freed_memory() -> None:
    """Kept memory fragments as tensors of different sizes pass, so a cohort gives it back after each study."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
