"""What lies in the cache's folder, which of it running jobs use, and deleting the rest."""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

_LEASES = ".running"
# An entry is [GENERATION/]KIND-SETTINGS/ab/abc.npz. Nothing else counts or is ever deleted, since
# SPDL_CACHE may name a folder that holds other things too.
_GENERATION = re.compile(r"v\d+")
_NAMESPACE = re.compile(r"(\w+)-[0-9a-f]{16}")


class Entry(NamedTuple):
    last_used: int  # In nanoseconds since 1970.
    size: int
    kind: str
    path: str


def _children(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if not entry.is_symlink()]
    except OSError:  # It is a file, or another process has just removed it.
        return []


def stored_entries(root: Path) -> Iterator[Entry]:
    for folder in _children(root):
        if _GENERATION.fullmatch(folder.name):
            yield from stored_entries(Path(folder))
        elif namespace := _NAMESPACE.fullmatch(folder.name):
            for file in (x for part in _children(folder.path) for x in _children(part.path)):
                if file.name.endswith(".npz"):
                    with suppress(FileNotFoundError):
                        status = file.stat()
                        yield Entry(status.st_mtime_ns, status.st_size, namespace[1], file.path)


def evict(root: Path, size: float, used_before: int) -> int:
    """Delete the least recently used entries until `size` bytes are freed. Returns those freed."""
    freed = 0
    for entry in sorted(x for x in stored_entries(root) if x.last_used < used_before):
        if freed >= size:
            break
        with suppress(OSError):
            os.unlink(entry.path)
            freed += entry.size
    return freed


class Lease:
    """Tells other processes that a job has been using the cache since `start`, in nanoseconds.

    It is a locked file, so it also ends when its process is killed.
    """

    def __init__(self, root: Path, start: int) -> None:
        self._path, self._process = root / _LEASES / f"{start}-{uuid.uuid4().hex}.lock", os.getpid()
        self._lock = FileLock(self._path, timeout=1, thread_local=False)
        with suppress(OSError, NotImplementedError):  # A read-only disk, or one without locks.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()

    def release(self) -> None:
        if os.getpid() == self._process:  # Not in a worker that was forked from it.
            with suppress(OSError):
                self._lock.release()
                self._path.unlink()


def in_use_since(root: Path) -> int:
    """When the oldest running job began, or now if there is none."""
    starts = [time.time_ns()]
    for path in (root / _LEASES).glob("[0-9]*-*.lock"):
        try:
            with FileLock(path, timeout=0):
                path.unlink()  # Its job was killed.
        except (Timeout, PermissionError):
            starts.append(int(path.name.partition("-")[0]))
        except (OSError, NotImplementedError):
            pass
    return min(starts)
