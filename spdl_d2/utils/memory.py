"""Giving freed memory back to the system.

glibc keeps what a program frees, for reuse. Tensors of ever new shapes fit the gaps badly, so over
a long run the process would grow by hundreds of megabytes that hold nothing.
"""

import ctypes
import platform

_RELEASE_PERIOD = 20  # Released pages have to be mapped again, which is too slow for every step.
_GLIBC = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory(step: int) -> None:
    """Call this with each step of a loop, from 0. It acts on the first, and now and then."""
    if _GLIBC is not None and step % _RELEASE_PERIOD == 0:
        _GLIBC.malloc_trim(ctypes.c_size_t(0))
