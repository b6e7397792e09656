"""How a command sets up its process, and how it ends when something is wrong."""

import ctypes
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import SpdlError
from .limits import MAX_PIXELS

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def _tune_process() -> None:
    """Process-wide settings, which are a command's to make and never an import's."""
    from PIL import Image

    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show every class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # glibc hands freed tensors back to the kernel, and then faults every page in again.
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


@contextmanager
def as_command() -> Iterator[None]:
    """Turn what a user can fix into a message and an exit status, without a traceback."""
    _tune_process()
    try:
        yield
    except (SpdlError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nStopped. Run the same command again to continue.", file=sys.stderr)
        sys.exit(130)
