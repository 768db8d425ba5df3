"""Keeping freed memory in the process while a fit or a measurement runs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The values that glibc's own tuning settles on once tensors of this size are in use.
_MMAP_THRESHOLD = 32 * 2**20
_TRIM_THRESHOLD = 2 * _MMAP_THRESHOLD


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Make glibc keep freed memory inside the block. Without glibc, do nothing.

    Otherwise glibc hands each step's activations back to the system, and the next step pays a page
    fault for every 4 KB of them. Only the command uses it, since glibc's own tuning cannot be
    switched on again.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD)
        hand_back_memory()


def hand_back_memory() -> None:
    """Return freed memory to the system. Unasked, glibc keeps what lies between used blocks."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
