"""What in a set of tags makes training from tags fail, and what to do about each."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from statistics import median

from ..structures.records import ImageRecord
from .classes import cached_key
from .folder import TaggedFolder
from .formats.shapes import bounding_box, has_area
from .names import class_key, quoted

_NEARLY_ALL = 0.9
_ALWAYS_TOGETHER = 0.95
_FEW_IMAGES = 20
_FILLS_IMAGE = 0.8  # Of the image's area.
_CROWD = 8  # Objects of one class in an image.
_BOX_A_FEW = "Box about five images of each class, and pass them with --boxes."


def find_warnings(folder: TaggedFolder) -> list[str]:
    checks = [_class_warnings, _plural_warnings, _negative_warnings, _pair_warnings]
    checks += [_box_warnings, _copy_warnings]
    return [warning for check in checks for warning in check(folder)]


def _class_warnings(folder: TaggedFolder) -> Iterator[str]:
    counts, unknown = folder.class_counts(), folder.unknown_counts()
    for name, count in counts.items():
        total = len(folder.records) - unknown.get(name, 0)
        if len(counts) == 1 and count == total:
            yield (
                f"'{name}' is the only class and there are no negatives, so nothing tells it from "
                "its surroundings. Add similar images without it: rows with no tags, or a "
                "folder named 'background'."
            )
        elif count >= _NEARLY_ALL * len(folder.records):
            yield (
                f"'{name}' is on nearly every image ({count} of {len(folder.records)}), so it is "
                "hard to tell from the background. Add similar images without it, or box a few "
                "and pass --boxes."
            )
        if count < _FEW_IMAGES:
            yield (
                f"'{name}' has too few images ({count}). Add more, to {_FEW_IMAGES} at least, "
                "or merge it with a similar class."
            )


def _plural_warnings(folder: TaggedFolder) -> Iterator[str]:
    names = {class_key(name): name for name in folder.class_counts()}
    for key, name in names.items():
        for plural in sorted({f"{key}s", f"{key}es", f"{key.removesuffix('y')}ies"} & names.keys()):
            yield f"'{name}' and '{names[plural]}' are two classes. If they are one, rename one."


def _negative_warnings(folder: TaggedFolder) -> Iterator[str]:
    """Where classes share images, each one's surroundings are seen without it."""
    is_one_class_each = all(len(record.tags) <= 1 for record in folder.records)
    if not folder.negatives and len(folder.class_counts()) > 1:
        risk = (
            "every image has one class, so a class may be told by its whole scene and get boxes "
            "that fill the image"
            if is_one_class_each
            else "the detector never sees an empty scene and may find things in one"
        )
        yield (
            f"There are no negatives: {risk}. Add images of the same scenes with none of the "
            "classes (rows with no tags, or a folder named 'background'), or box a few images "
            "and pass --boxes."
        )


def _pair_warnings(folder: TaggedFolder) -> Iterator[str]:
    tag_lists = defaultdict(list)
    for record in folder.records:
        for tag in record.tags:
            tag_lists[tag].append(record.tags)
    named: set[int] = set()
    for tag, lists in sorted(tag_lists.items()):
        if tag in named:
            continue
        partners = {
            other: both
            for other, both in sorted(Counter(chain.from_iterable(lists)).items())
            if other > tag
            and both >= max(2, _ALWAYS_TOGETHER * max(len(lists), len(tag_lists[other])))
        }
        if partners:
            named.update(partners)
            yield (
                f"'{folder.classes[tag]}' and {quoted(folder.classes[x] for x in partners)} always "
                f"come together ({min(partners.values())} images), so their boxes cannot be told "
                "apart. Add images with only one of them, merge the tags, or box a few images and "
                "pass --boxes."
            )


def _box_shares(folder: TaggedFolder, record: ImageRecord) -> dict[str, list[float]]:
    """By class key, the share of the image that each of its given or unused boxes takes."""
    shares = defaultdict(list)
    if record.verified is not None:
        names = [folder.classes[number] for number in record.verified.classes]
        boxes = record.verified.boxes.tolist()
    else:
        labels = [
            label for label in folder.labels.images.get(record.name, ()) if has_area(label.shape)
        ]
        names = [label.name for label in labels]
        boxes = [bounding_box(x.shape, record.width, record.height) for x in labels if x.shape]
    for name, (x1, y1, x2, y2) in zip(names, boxes, strict=True):
        shares[cached_key(name)].append(abs((x2 - x1) * (y2 - y1)) / (record.width * record.height))
    return shares


def _box_warnings(folder: TaggedFolder) -> Iterator[str]:
    """What any boxes at hand show of the objects' size and number."""
    by_class = defaultdict(list)
    for record in folder.records:
        for key, shares in _box_shares(folder, record).items():
            by_class[key].append(shares)
    seen = {name: by_class[class_key(name)] for name in folder.classes if by_class[class_key(name)]}
    if large := [name for name, images in seen.items() if median(map(max, images)) > _FILLS_IMAGE]:
        yield (
            f"The boxes of {quoted(large)} fill most of their image, so the detector will learn "
            "little about where things are. Add images that show more of the surroundings or, if "
            "the boxes only stand for tags, draw real ones."
        )
    has_given_boxes = any(record.verified for record in folder.records)
    crowded = [name for name, images in seen.items() if median(map(len, images)) >= _CROWD]
    if crowded and not has_given_boxes:
        yield (
            f"Images of {quoted(crowded)} mostly show {_CROWD} or more of them, and from tags "
            f"alone a crowd often gets one box. {_BOX_A_FEW}"
        )


def _copy_warnings(folder: TaggedFolder) -> Iterator[str]:
    by_content = defaultdict(list)
    for record in folder.records:
        by_content[record.digest].append(record)
    if groups := [group for group in by_content.values() if len(group) > 1]:
        tags = sorted({tag for group in groups for record in group for tag in record.tags})
        names = ", ".join(f"'{folder.classes[tag]}'" for tag in tags) or "no class"
        examples = "; ".join(" = ".join(x.name for x in group[:3]) for group in groups[:5])
        yield (
            f"{len(groups)} image(s) of {names} have exact duplicates ({examples}). Copies "
            "count twice and pool their tags. Remove them, unless that is what you meant."
        )
