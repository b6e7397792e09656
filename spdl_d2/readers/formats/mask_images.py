"""Masks as image files: each connected region of one value is an object."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from ...utils.threads import map_threads
from ..images import images_in
from ..listing import Listing
from ..masks import find_masks, mask_values, own_folders, pair_masks
from ..names import class_key, names_no_class
from .labels import EMPTY, Label, Labels, Request
from .shapes import Shape
from .yolo import names_beside

KIND = "masks"
_ANY_OBJECT = "object"  # The class, if nothing names one.
_VOID, _LARGEST_ID = 255, 100  # Beside small ids, VOC and others mark outlines with this value.
_SPECK = 9  # Pixels. A smaller region is an object only if the mask has no larger one.


def _is_soft(values: np.ndarray) -> bool:
    """Whether most of its values occur only along edges, where they were smoothed."""
    corner = values[:-1, :-1]
    is_flat = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    return 2 * len(np.unique(corner[is_flat & (corner > 0)])) < len(np.unique(values[values > 0]))


def _regions(path: Path) -> tuple[list[tuple[int, Shape]], tuple[int, int]]:
    """Each region's value and box, and the mask's size. A mask may be smaller than its photo."""
    from scipy import ndimage  # Slow to import.

    values = mask_values(path)
    if "jp" in path.suffix.lower() or _is_soft(values):
        values = (values > values.max() / 2) * _VOID
    rim = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    is_framed = rim.min() == rim.max() and values.min() < values.max()  # As black on white is.
    ids = np.unique(values[values != (rim[0] if is_framed else 0)]).tolist()
    if ids[1:] and ids[-1] == _VOID and ids[-2] < _LARGEST_ID:
        ids.pop()
    (height, width), found = values.shape, []
    for value in ids:
        regions, _ = ndimage.label(values == value, np.ones((3, 3)))
        areas = np.bincount(regions.ravel())[1:]
        for area, (ys, xs) in zip(areas, ndimage.find_objects(regions), strict=True):
            box = xs.start / width, ys.start / height, xs.stop / width, ys.stop / height
            if area >= min(_SPECK, areas.max()):
                found.append((value, Shape("xyxy", box, full_size=1)))
    return found, (width, height)


def _names_by_value(folder: Path) -> dict[int, str]:
    """The list may begin with the background, which is 0, or with the first class, which is 1."""
    names = names_beside(folder) or names_beside(folder.absolute().parent)
    first = 0 if names_no_class(names.get(0, "")) else 1
    return {number + first: name for number, name in names.items() if number + first}


def read_masks(listing: Listing, request: Request) -> Labels | None:
    """A region's class is its value's line in a classes.txt, its mask's folder, or its value."""
    folder, index, files = listing.root, request.index, images_in(listing)
    photos = [(index.root / name).resolve() for name in index.names]
    is_apart = not any(photo.is_relative_to(folder.resolve()) for photo in photos)
    masks = find_masks(folder, files, photos=photos if is_apart else ())
    pairs = pair_masks(folder, masks, index.root, index.names)
    paired = {mask: found[0] for mask, found in pairs.items() if len(found) == 1}
    if not paired:
        return None
    labels = Labels(folder, KIND, files=[folder / mask for mask in paired])
    for mask in pairs.keys() - paired.keys():
        reason = f"could be {' or '.join(pairs[mask][:3])}" if pairs[mask] else "no such image"
        labels.skipped.append({"file": mask, "reason": reason})
    read = list(map_threads(_regions, labels.files, "Reading masks"))
    values = {value for regions, _ in read for value, _ in regions}
    if not values <= (names := _names_by_value(folder)).keys():
        names = {}
    labels.classes = list(names.values())
    for (mask, photo), (regions, size) in zip(paired.items(), read, strict=True):
        folders = [x for x in own_folders(mask) if x != PurePosixPath(photo).stem.lower()]
        for value, shape in regions:
            name = folders[-1] if folders else str(value) if len(values) > 1 else _ANY_OBJECT
            labels.add(photo, [Label(names.get(value, name), shape)])
        labels.add(photo, [] if regions else [EMPTY])
        labels.sizes[photo] = size
    return labels


def name_regions(masks: Labels, tagged: Labels, known: Sequence[str] = ()) -> None:
    """A region whose name is no class takes its image's only tag, or else the only class.

    Args:
        masks: what `read_masks` gave. Labels of any other kind are left as they are.
        tagged: the images' tags.
        known: further classes.
    """
    tags = {
        image: {
            class_key(x.name): x.name for x in found if x.present and not names_no_class(x.name)
        }
        for image, found in tagged.images.items()
    }
    classes = {key: name for found in tags.values() for key, name in found.items()}
    classes |= {class_key(name): name for name in known}
    if masks.kind != KIND or masks.classes or not classes:
        return
    for image, found in masks.images.items():
        only, *others = (tags.get(image) or classes).values()
        found[:] = [
            x._replace(name=classes.get(class_key(x.name), "" if others else only))
            if x.shape
            else x
            for x in found
        ]
