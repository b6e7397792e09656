"""`spdl cache`: what the cache holds, and clearing it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..utils.cache import cache_root
from ..utils.cache_eviction import evict, in_use_since, stored_entries


@dataclass(frozen=True)
class CacheUsage:
    """What the cache holds.

    Attributes:
        folder: where it is.
        files, sizes: the number of files and their bytes, for each kind of result.
        cleared: the bytes that were just deleted.
    """

    folder: Path
    files: dict[str, int]
    sizes: dict[str, int]
    cleared: int


def cache(*, clear: bool = False) -> CacheUsage:
    """Measure the cache of features, proposals and seed boxes that all runs share.

    Args:
        clear: first delete all that no running job uses. No run loses anything but time.
    """
    root = cache_root()
    cleared = evict(root, float("inf"), in_use_since(root)) if clear else 0
    files, sizes = Counter[str](), Counter[str]()
    for entry in stored_entries(root):
        files[entry.kind] += 1
        sizes[entry.kind] += entry.size
    return CacheUsage(root, dict(files), dict(sizes.most_common()), cleared)
