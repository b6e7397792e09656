"""Arrays on disk that runs share, one file per image, so memory does not grow with the cache."""

import logging
import os
import shutil
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from ..errors import SpdlError
from .cache_eviction import Lease, evict, in_use_since, stored_entries
from .files import atomic_write, value_digest

logger = logging.getLogger(__name__)
Arrays = dict[str, np.ndarray]
DEFAULT_LIMIT_GB = 50.0  # The features of all of VOC 2007 take about 10.
_FORMAT = 1
# A new name here retires every entry, as it must when some images are decoded differently.
_GENERATION = "v2"
_ROOM_AT_A_TIME = 0.02  # Of the limit. Other processes fill the cache too, so it is measured often.
_REMEDY = (
    "Move the cache with the variable SPDL_CACHE, cap it with the setting SPDL.CACHE_LIMIT_GB, "
    "or set that to 0 to do without."
)
_MUTEX = threading.Lock()


def cache_root() -> Path:
    return Path(os.environ.get("SPDL_CACHE") or user_cache_path("spdl_d2")).expanduser()


class Cache:
    """At its limit, the cache evicts the entries that were least recently used.

    It never evicts one that was used since this or any other running job began. Passes read those
    in cycles, so each would be gone just before its next use. If they alone fill it, the cache
    stops growing.

    Args:
        limit_gb: 0 does without the cache, and a negative value sets no limit.
    """

    def __init__(self, limit_gb: float = DEFAULT_LIMIT_GB) -> None:
        self.root = cache_root()
        self.enabled = limit_gb != 0
        self._limit = limit_gb * 1e9 if limit_gb >= 0 else float("inf")
        self._room = 0.0 if limit_gb >= 0 else float("inf")  # Until it is measured again.
        self._is_full = not self.enabled
        self._start = time.time_ns()
        if self.enabled:
            weakref.finalize(self, Lease(self.root, self._start).release)

    def namespace(self, kind: str, settings: Any) -> "CacheNamespace":
        """Where `kind` of results are kept. `settings` is all else that the results depend on."""
        name = f"{kind}-{value_digest([_FORMAT, settings])[:16]}"
        return CacheNamespace(self, self.root / _GENERATION / name)

    def _in_use_since(self) -> int:
        return min(self._start, in_use_since(self.root))

    def announce(self, what: str, size: float) -> None:
        """Say how much disk `what` will take, and stop now if that is more than there is."""
        if not size:
            return
        since, used, spare = self._in_use_since(), 0, 0
        for entry in stored_entries(self.root) if self.enabled else ():
            used += entry.size
            spare += entry.size * (entry.last_used < since)
        if size > (room := max(self._limit - used + spare, 0)):
            logger.warning(
                f"Not all {what} fit the cache's limit of {self._limit / 1e9:g} GB; the rest are "
                "redone at each use, which is slow. SPDL.CACHE_LIMIT_GB raises it."
            )
            if not (size := room):
                return
        logger.info(f"Caching {what} will take about {size / 1e9:.3f} GB in {self.root}.")
        nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
        free = shutil.disk_usage(nearest).free
        if size > free + spare:
            raise SpdlError(
                f"The {what} need {size / 1e9:.3f} GB in {self.root}, but that disk has "
                f"{free / 1e9:.3f} GB of free space. {_REMEDY}"
            )
        if size > free:
            evict(self.root, size - free, since)

    def has_room(self) -> bool:
        return not self._is_full

    def _take_room(self, size: int) -> bool:
        with _MUTEX:
            if self._room < size and not self._is_full:
                wanted = max(size, _ROOM_AT_A_TIME * self._limit)
                room = self._limit - sum(entry.size for entry in stored_entries(self.root))
                if room < wanted:
                    room += evict(self.root, wanted - room, self._in_use_since())
                self._room, self._is_full = min(room, wanted), room < size
            self._room -= size
            return not self._is_full

    def store(self, path: Path, arrays: Arrays) -> None:
        if self._take_room(sum(array.nbytes + 300 for array in arrays.values())):  # With headers.
            try:
                with atomic_write(path, sync=False) as file:
                    np.savez(file, **arrays)  # type: ignore[arg-type]
            except SpdlError as error:
                raise SpdlError(f"{error} {_REMEDY}") from error
            _mark_as_used(path)


def _mark_as_used(path: Path) -> None:
    """In the time of modification, since many disks do not keep the time of access."""
    with suppress(OSError):  # The cache may be someone else's, and read-only.
        os.utime(path, ns=(time.time_ns(),) * 2)  # type: ignore[arg-type]


class CacheNamespace:
    """One kind of result under one set of settings, by the digest of what it was made from."""

    def __init__(self, cache: Cache, folder: Path) -> None:
        self._cache, self._folder = cache, folder

    def _path(self, digest: str) -> Path:
        return self._folder / digest[:2] / f"{digest}.npz"

    def __contains__(self, digest: str) -> bool:
        """Asking counts as a use: what a run finds here at its start stays until its end."""
        if found := self._cache.enabled and self._path(digest).is_file():
            _mark_as_used(self._path(digest))
        return found

    def fetch(self, digest: str, compute: Callable[[], Arrays]) -> Arrays:
        """The stored arrays; if they are missing or damaged, `compute` makes them."""
        path = self._path(digest)
        if digest in self:
            try:
                with path.open("rb") as file, np.load(file) as stored:  # Verifies a checksum.
                    if arrays := dict(stored):
                        return arrays
            except Exception:  # Damage can surface as nearly any error of zipfile's or NumPy's.
                pass
            logger.warning(f"The cache file {path} is damaged; rebuilding it.")
        arrays = compute()
        self.store(digest, arrays)
        return arrays

    def store(self, digest: str, arrays: Arrays) -> None:
        self._cache.store(self._path(digest), arrays)
