"""Telling masks from photos, and finding the photo that each mask is for.

A mask looks like one, and is named like one or after a photo. A name alone is not enough: "mask"
is also a class.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from .images import UnreadableImage, open_image, upright
from .names import class_key, split_role

_MASK_WORD = re.compile(
    r"(?<![a-z])(masks?|gt|ground.?truths?|seg|seg(mentation|ment|map)s?(class|object)?|trimaps?"
    r"|labels?|label.?ids|ann(o|otations?)?)(?![a-z])"
)
_PHOTO_WORD = re.compile(r"(?<![a-z])(images?|imgs?|jpegimages|photos?|data)(?![a-z])")
_LAST_WORD = re.compile(r"[_. -][a-z][a-z\d]*$")
_SAMPLE = 9  # The files of a folder that are looked at.
_SAMPLE_SIDE = 256
_FEW_COLOURS = 32
_JPEG_NOISE = 8  # Grey levels.
_NEARLY_ALL = 0.9


def mask_values(path: Path) -> np.ndarray:
    """(H, W) integers as displayed: grey levels, a palette's indices, or colours as 0xRRGGBB."""
    with open_image(path) as opened:
        image = upright(opened)
        if len(image.getbands()) == 1:
            return np.asarray(image).astype(np.int32)
        black = Image.new("RGBA", image.size, "black")
        rgb = np.asarray(Image.alpha_composite(black, image.convert("RGBA")))[..., :3]
    if (rgb == rgb[..., :1]).all():
        return rgb[..., 0].astype(np.int32)
    return rgb @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _look(path: Path) -> str:
    """ "mask" for flat regions on black, "flat" for those on another colour, or else "photo"."""
    with suppress(UnreadableImage):
        values = mask_values(path)
        values = values[:: 1 + len(values) // _SAMPLE_SIDE]
        if len(colours := np.unique(values)) <= _FEW_COLOURS:
            return "mask" if colours[0] == 0 or colours.tolist() == [255] else "flat"
        is_pure = (values <= _JPEG_NOISE) | (values >= 255 - _JPEG_NOISE)
        if colours[0] == 0 and colours[-1] <= 255 and is_pure.mean() > _NEARLY_ALL:
            return "mask"
    return "photo"


def _mostly(files: Sequence[Path], looks: Collection[str]) -> bool:
    sample = files[:: 1 + len(files) // _SAMPLE]
    return 2 * sum(_look(file) in looks for file in sample) > len(sample)


def _is_drawn(path: Path) -> bool:
    with suppress(UnreadableImage):
        return _look(path) == "mask" and len(np.unique(mask_values(path))) > 1
    return False


def _named_after_photos(root: Path, images: Sequence[str], kept: Collection[str]) -> list[str]:
    """Such as "1_lesion.png" or "binary/1.png" beside "1.png". No JPEG is: it may be a night."""
    groups: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)  # Each file by its bare stem.
    for name in images:
        path = PurePosixPath(name.lower())
        bare = _LAST_WORD.sub("", path.stem)
        groups[str(path.parent), path.stem[len(bare) :], path.suffix][bare] = name
    holders = defaultdict(list)
    for key, files in groups.items():
        for bare in files:
            holders[bare].append(key)
    masks: list[str] = []
    for (folder, _, suffix), files in groups.items():
        sample = list(files)[:: 1 + len(files) // _SAMPLE]
        twins = [[groups[key][x] for key in holders[x] if groups[key] is not files] for x in sample]
        if "jp" in suffix or class_key(folder.rpartition("/")[2]) in kept or not all(twins):
            continue
        own = [root / files[x] for x in sample]
        has_photos = (any(_look(root / x) == "photo" for x in names) for names in twins)
        if all(_look(x) == "mask" for x in own) and any(map(_is_drawn, own)) and all(has_photos):
            masks += files.values()
    return masks


def find_masks(
    root: Path, images: Sequence[str], kept: Collection[str] = (), photos: Sequence[Path] = ()
) -> list[str]:
    """The masks among the `images` in `root`.

    Args:
        kept: names of folders that are classes.
        photos: their photos, if those lie elsewhere. Then a mask may have any name.
    """
    kept = set(map(class_key, kept))
    jpegs = {stem for stem, suffix in map(os.path.splitext, images) if "jp" in suffix.lower()}
    groups, plain = defaultdict(list), list(photos)
    for name in images:
        stem, suffix = os.path.splitext(name)
        *folders, file = stem.lower().split("/")
        marks = len(_MASK_WORD.findall(file))  # Tells "mask (1).png" from "mask (1)_mask.png".
        is_twin = stem in jpegs and "jp" not in suffix.lower()
        if photos or marks or is_twin or any(_MASK_WORD.search(x) for x in set(folders) - kept):
            groups[tuple(folders), marks, suffix].append(name)
        else:
            plain.append(root / name)
    looks = ("mask", "flat") if groups and _mostly(plain, ["photo"]) else ("mask",)
    found = (names for names in groups.values() if _mostly([root / x for x in names], looks))
    masks = {name for names in found for name in names}
    return sorted(masks or _named_after_photos(root, images, kept))


def without_masks(root: Path, images: list[str], kept: Collection[str] = ()) -> list[str]:
    """Where all of them look like masks, they are the user's pictures."""
    return sorted(set(images).difference(find_masks(root, images, kept))) or images


def _bare(name: str) -> str:
    return _PHOTO_WORD.sub("", name).strip("_-. ")


def _place(folders: Sequence[str]) -> tuple[list[str], set[str]]:
    """The folders that say neither photos, masks nor a split; and the splits that any names."""
    roles = {split_role(word) for name in folders for word in re.split(r"[\W_]", name)}
    others = (_bare(x) for x in folders if not _MASK_WORD.search(x) and not split_role(x))
    return list(filter(None, others)), set(filter(None, roles))


def own_folders(mask: str) -> list[str]:
    """Those in a mask's relative path that may name its class."""
    return _place(mask.lower().split("/")[:-1])[0]


def _stems(stem: str) -> list[str]:
    """The photo's name, given "1", "1_mask", "1_mask_2", "mask_1" or "1_lesion"."""
    marks = list(_MASK_WORD.finditer(stem))[-1:]
    stems = [_bare(stem[: x.start()]) or _bare(stem[x.end() :]) for x in marks]
    return [_bare(stem), *(stems or [_bare(_LAST_WORD.sub("", stem))])]


def pair_masks(
    folder: Path, masks: Sequence[str], root: Path, photos: Sequence[str]
) -> dict[str, list[str]]:
    """For each of the `masks` in `folder`, the `photos` in `root` whose paths end most like its."""
    homes = [Path(os.path.abspath(place)) for place in (folder, root)]
    shared = os.path.commonpath(homes)
    above = [home.relative_to(shared).as_posix() for home in homes]
    by_ending = defaultdict(list)
    for name in photos:
        path = PurePosixPath(f"{above[1]}/{name}".lower())
        folders, roles = _place(path.parent.parts)
        parts = [*folders, *filter(None, [_bare(path.stem)])]
        by_ending[tuple(parts[-1:])].append((name, parts, roles))
    pairs = {}
    for name in masks:
        path = PurePosixPath(f"{above[0]}/{name}".lower())
        folders, roles = _place(path.parent.parts)
        own, ranked = set(own_folders(name)), defaultdict(list)
        # A photo's masks may also be in a folder of its name.
        for ending in (*([*folders, x] for x in _stems(path.stem) if x), folders):
            for photo, parts, photo_roles in by_ending.get(tuple(ending[-1:]), ()):
                alike = sum(takewhile(bool, map(eq, reversed(parts), reversed(ending))))
                is_elsewhere = own and parts[1:] and own.isdisjoint(parts)
                if not is_elsewhere and not (roles and photo_roles and not roles & photo_roles):
                    ranked[alike, ending is not folders].append(photo)
        pairs[name] = sorted(set(ranked[max(ranked)])) if ranked else []
    return pairs
