"""Making glibc give freed memory back. Unasked, it keeps what lies between used blocks."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_MMAP_THRESHOLD = -3
_LOW, _USUAL = 2**20, 2**25  # glibc raises its threshold to the latter by itself


def trim() -> None:
    if _LIBC:
        _LIBC.malloc_trim(0)


@contextmanager
def freeing_at_once() -> Iterator[None]:
    """Give each large tensor pages of its own inside the block, which go back when it is freed."""
    if not _LIBC:
        yield
        return
    trim()
    _LIBC.mallopt(_M_MMAP_THRESHOLD, _LOW)
    try:
        yield
    finally:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _USUAL)
