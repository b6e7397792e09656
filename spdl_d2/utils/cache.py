"""Arrays on disk that runs share, one file per image, so memory does not grow with the cache."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from ..errors import SpdlError
from .files import atomic_write, value_digest

logger = logging.getLogger(__name__)
Arrays = dict[str, np.ndarray]
_FORMAT = 1
_REMEDY = (
    "Move the cache with the variable SPDL_CACHE, cap it with the setting SPDL.CACHE_LIMIT_GB, "
    "or set that to 0 to do without."
)


def cache_root() -> Path:
    return Path(os.environ.get("SPDL_CACHE") or user_cache_path("spdl_d2")).expanduser()


class Cache:
    """At its limit the cache stops growing. Evicting would not help: passes read it in cycles."""

    def __init__(self, limit_gb: float = -1.0) -> None:
        self.root = cache_root()
        self.enabled = limit_gb != 0
        self._room = float("inf")
        if limit_gb >= 0:
            files = self.root.rglob("*.npz") if self.enabled else ()
            self._room = limit_gb * 1e9 - sum(path.stat().st_size for path in files)

    def namespace(self, kind: str, settings: Any) -> "CacheNamespace":
        """Where `kind` of results are kept. `settings` is all else that the results depend on."""
        return CacheNamespace(self, self.root / f"{kind}-{value_digest([_FORMAT, settings])[:16]}")

    def announce(self, what: str, size: float) -> None:
        """Say how much disk `what` will take, and stop now if that is more than there is."""
        if size > self._room:
            logger.warning(
                f"Not all {what} fit the cache's limit; the rest are redone at each use."
            )
            size = max(self._room, 0)
        if size:
            logger.info(f"Caching {what} will take about {size / 1e9:.3f} GB in {self.root}.")
            nearest = next(path for path in (self.root, *self.root.parents) if path.exists())
            free = shutil.disk_usage(nearest).free
            if size > free:
                raise SpdlError(
                    f"The {what} need {size / 1e9:.3f} GB in {self.root}, but that disk has "
                    f"{free / 1e9:.3f} GB of free space. {_REMEDY}"
                )

    def has_room(self) -> bool:
        return self._room > 0

    def store(self, path: Path, arrays: Arrays) -> None:
        self._room -= sum(array.nbytes + 256 for array in arrays.values())  # With its headers.
        if self._room >= 0:
            try:
                with atomic_write(path, sync=False) as file:
                    np.savez(file, allow_pickle=False, **arrays)
            except SpdlError as error:
                raise SpdlError(f"{error} {_REMEDY}") from error


class CacheNamespace:
    """One kind of result under one set of settings, by the digest of what it was made from."""

    def __init__(self, cache: Cache, folder: Path) -> None:
        self._cache, self._folder = cache, folder

    def _path(self, digest: str) -> Path:
        return self._folder / digest[:2] / f"{digest}.npz"

    def __contains__(self, digest: str) -> bool:
        return self._cache.enabled and self._path(digest).is_file()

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
