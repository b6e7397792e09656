"""What in a set of tags makes training from tags fail."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

from .folder import TaggedFolder

_NEARLY_ALL = 0.9
_ALWAYS_TOGETHER = 0.95
_FEW_IMAGES = 20


def find_warnings(folder: TaggedFolder) -> list[str]:
    return [*_class_warnings(folder), *_pair_warnings(folder), *_duplicate_warnings(folder)]


def _class_warnings(folder: TaggedFolder) -> Iterator[str]:
    total = len(folder.records)
    for name, count in folder.class_counts().items():
        if len(folder.classes) == 1 and count == total:
            yield (
                f"'{name}' is the only class and there are no negatives, so nothing tells it from "
                "its surroundings. Add similar images without it: rows with no tags, or a "
                "folder named 'background'."
            )
        elif count >= _NEARLY_ALL * total:
            yield (
                f"'{name}' is on nearly every image ({count} of {total}), so it is hard to tell "
                "from the background. Add similar images without it."
            )
        if count < _FEW_IMAGES:
            yield (
                f"'{name}' has too few images ({count}). Add more, to {_FEW_IMAGES} at least, "
                "or merge it with a similar class."
            )


def _pair_warnings(folder: TaggedFolder) -> Iterator[str]:
    counts = list(folder.class_counts().values())
    pairs = Counter(pair for record in folder.records for pair in combinations(record.tags, 2))
    for (first, second), both in sorted(pairs.items()):
        if both > 1 and both >= _ALWAYS_TOGETHER * max(counts[first], counts[second]):
            yield (
                f"'{folder.classes[first]}' and '{folder.classes[second]}' always come together "
                f"({both} images), so their boxes cannot be told apart. Add images with only "
                "one of them, or merge the two tags."
            )


def _duplicate_warnings(folder: TaggedFolder) -> Iterator[str]:
    by_content = defaultdict(list)
    for record in folder.records:
        by_content[record.digest].append(record)
    if groups := [group for group in by_content.values() if len(group) > 1]:
        tags = sorted({tag for group in groups for record in group for tag in record.tags})
        names = ", ".join(f"'{folder.classes[tag]}'" for tag in tags) or "no class"
        examples = "; ".join(" = ".join(r.name for r in group[:3]) for group in groups[:5])
        yield (
            f"{len(groups)} image(s) of {names} have exact duplicates ({examples}). Copies "
            "count twice and pool their tags. Remove them, unless that is what you meant."
        )
