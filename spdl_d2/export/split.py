"""The split into training and validation images, which keeps images that are alike on one side."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..readers.images import UnreadableImage, read_image
from ..utils.threads import read_ahead
from .labelled import LabelledImage, LabelledSet

logger = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.2
_OVERSHOOT = 1.25  # Whole groups may make the validation part this many times too large.
_MOST_OF_A_CLASS = 2 / 3  # A group with more of a class's images is needed for training.
_THUMBNAIL_SIDE = 6
_DECODE_SIDE = 96
# Look-alikes differ by less than this in every cell of their thumbnails, in standard deviations of
# a thumbnail. A copy that was resized or compressed again stays below it.
_LOOK_ALIKE_DISTANCE = 0.15
_NEIGHBOURS = 4  # Each image is linked to this many look-alikes at most, itself included.
# Images whose numbers follow each other are one scene if their cells differ by less than this in
# the mean. That leaves room for something to move, and links 2% of unrelated photos.
_SAME_SCENE_DISTANCE = 0.6
_NUMBER = re.compile(r"\d+")
# How frames are named when they are saved as images: by spdl, by most scripts and by Roboflow.
_SAVED_FRAME = re.compile(r"(.+)_\d{6}$|(.*frame|.+[._-](?:mp4|mov|avi|mkv))[._ -]?\d+", re.I)


class _Item(NamedTuple):
    stem: str
    classes: tuple[int, ...]
    source: Hashable  # The same for the frames of a video, and for files with the same pixels.
    thumbnail: bytes
    group: str


def _describe(image: LabelledImage) -> _Item:
    source: Hashable = image.video or image.digest or image.stem
    thumbnail = b""
    if image.file:
        try:
            rgb = read_image(image.file, _DECODE_SIDE)
        except UnreadableImage:
            pass  # Its labels can be exported without it.
        else:
            source = hashlib.sha256(rgb).digest()
            cells = (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
            thumbnail = (
                Image.fromarray(rgb).convert("L").resize(cells, Image.Resampling.BOX).tobytes()
            )
    return _Item(
        image.stem, tuple(set(image.boxes.classes.tolist())), source, thumbnail, image.group
    )


def _links_by_key(keys: Sequence[Hashable]) -> np.ndarray:
    """(2, N): each index, and the first one that has the same key. None is like no other key."""
    first: dict[Hashable, int] = {}
    targets = [row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)]
    return np.array([range(len(keys)), targets])


def _looks(thumbnails: Sequence[bytes]) -> np.ndarray:
    """(N, cells), scaled by each one's own contrast, or all even textures would be alike."""
    cells = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, _THUMBNAIL_SIDE**2)
    return (cells - cells.mean(axis=1, keepdims=True)) / cells.std(axis=1, keepdims=True).clip(1)


def _place_in_series(item: _Item) -> tuple[str, list[int], str]:
    """The name without its numbers, and then those."""
    return _NUMBER.sub("0", item.stem), list(map(int, _NUMBER.findall(item.stem))), item.stem


def _links_by_scene(items: Sequence[_Item]) -> np.ndarray:
    """(2, N) pairs of indices of images that follow each other in `items`, and show one scene."""
    rows = np.flatnonzero([bool(item.thumbnail) for item in items])
    seen = [item for item in items if item.thumbnail]
    series = np.array([_place_in_series(item)[0] for item in seen])
    distances = np.abs(np.diff(_looks([item.thumbnail for item in seen]), axis=0)).mean(axis=1)
    is_linked = (series[:-1] == series[1:]) & (distances < _SAME_SCENE_DISTANCE)
    return np.array([rows[:-1][is_linked], rows[1:][is_linked]])


def _links_by_look(thumbnails: Sequence[bytes]) -> np.ndarray:
    """(2, N) pairs of indices of images that look alike."""
    same = _links_by_key([thumbnail or None for thumbnail in thumbnails])
    rows = np.array([row for row, first in same.T if row == first and thumbnails[row]], int)
    if len(rows) < 2:
        return same
    looks = _looks([thumbnails[row] for row in rows])
    _, nearest = KDTree(looks).query(
        looks, _NEIGHBOURS, p=np.inf, distance_upper_bound=_LOOK_ALIKE_DISTANCE
    )
    found = nearest < len(rows)
    return np.hstack([same, [rows[found.nonzero()[0]], rows[nearest[found]]]])


def _groups(items: Sequence[_Item], links: Sequence[np.ndarray]) -> list[list[_Item]]:
    """The linked items, in a random order that is seeded by their names."""
    pairs = np.hstack(links)
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(len(items),) * 2)
    groups = defaultdict(list)
    for item, group in zip(items, connected_components(graph, directed=False)[1], strict=True):
        groups[group].append(item)
    return sorted(
        groups.values(), key=lambda x: min(hashlib.sha256(y.stem.encode()).digest() for y in x)
    )


def _links_within_parts(
    items: Sequence[_Item], groups: Sequence[list[_Item]], wanted: int
) -> np.ndarray:
    """(2, N): links that keep the `groups`, but cut the end off each that is too large."""
    parts: dict[str, tuple[int, bool]] = {}
    for number, group in enumerate(groups):
        is_too_large = len(group) > _OVERSHOOT * wanted
        end = round((1 - _VALIDATION_SHARE) * len(group)) if is_too_large else len(group)
        parts |= {item.stem: (number, place >= end) for place, item in enumerate(group)}
    return _links_by_key([parts[item.stem] for item in items])


def _hold_out(groups: Sequence[list[_Item]], wanted: int) -> list[_Item]:
    """Whole groups with about `wanted` items in all. Empty if they do not divide that way."""
    totals = Counter(label for group in groups for item in group for label in item.classes)

    def can_be_spared(group: list[_Item]) -> bool:
        counts = Counter(label for item in group for label in item.classes)
        return len(group) == 1 or all(n <= _MOST_OF_A_CLASS * totals[x] for x, n in counts.items())

    held: list[_Item] = []
    too_large: list[list[_Item]] = []
    for group in filter(can_be_spared, groups):
        if len(held) >= wanted:
            break
        if len(held) + len(group) <= _OVERSHOOT * wanted:
            held += group
        else:
            too_large.append(group)
    if too_large and 2 * len(held) < wanted:
        held.extend(min(too_large, key=lambda group: len(group)))
    return held if wanted <= 2 * len(held) <= sum(map(len, groups)) else []


def validation_stems(labelled: LabelledSet) -> set[str]:
    """The stems of about a fifth of the images. Empty only if they are all the same image.

    Copies of an image stay on one side, and so do the frames of a video or a group. So do images
    that look alike or are named like frames, as long as that leaves a usable split. If it does not,
    a long series gives its last fifth. The draw is seeded by the names, so it is the same in every
    export, and few images change sides when others come.
    """
    items = sorted(read_ahead(_describe, labelled.images()), key=_place_in_series)
    if len(items) < 2:
        return set()
    wanted = max(1, round(_VALIDATION_SHARE * len(items)))
    frames = (_SAVED_FRAME.match(item.stem) for item in items)
    named = _links_by_key([match and (match[1] or match[2]) for match in frames])
    copies = _links_by_key([item.source for item in items])
    same = np.hstack([copies, _links_by_key([item.group or None for item in items])])
    alike = [same, _links_by_look([item.thumbnail for item in items]), _links_by_scene(items)]
    parts = _links_within_parts(items, _groups(items, alike), wanted)
    for links in ([*alike, named], alike, [same, parts], [same]):  # The strictest first.
        groups = _groups(items, links)
        if held := _hold_out(groups, wanted):
            break
    if not held and len(groups) > 1:
        held = min(groups, key=len)
    elif not held and (labelled.videos or items[0].group):
        logger.warning(
            "All frames are of one video or group, so its last fifth is held out, and scores on "
            "that will be too high. Export several videos to hold out whole ones."
        )
        held = items[-wanted:]
    return {item.stem for item in held}
