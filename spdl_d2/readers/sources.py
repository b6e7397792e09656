"""Reading the labels in a file or a folder, and matching them to the images on disk."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import SpdlError
from .formats import yolo
from .formats.detect import FILE_SUFFIXES, read_file, read_sidecars
from .formats.labels import Labels, Request
from .formats.mask_images import read_masks
from .formats.numbered_lists import is_numbered_list
from .formats.voc_lists import is_class_list, read_class_lists
from .listing import Listing, list_folder
from .names import ImageIndex, image_id, is_video, means_nothing, quoted, split_role
from .splits import split_in_name

# In order of preference.
_USUAL_FILES = (
    *("tags.csv", "tags.tsv", "labels.csv", "metadata.csv", "metadata.jsonl", "_classes.csv"),
    *("annotations.json", "_annotations.coco.json", "instances.json", "annotations.xml"),
    *("tags.xlsx", "labels.xlsx", "_annotations.csv", "annotations.csv", "instances_default.json"),
    *("observations.csv", "result.json", "tasks.json", "boxes.csv", "_annotations.createml.json"),
)
_NAMES_THAT_OTHER_PROGRAMS_USE = {"observations.csv", "result.json", "tasks.json", "boxes.csv"}
_LABEL_FOLDERS = {"annotations", "annotation", "labels", "metadata", "meta"}
_NOT_LABELS = re.compile(r"captions|person_keypoints|panoptic|stuff|image_info|submission|predict")
_MAX_FILES_TRIED = 8


def match_labels(labels: Labels, index: ImageIndex) -> Labels:
    """The same labels under the images' names on disk. Other entries go to `skipped`."""
    found = index.match([*labels.images, *sorted(labels.held_out)])
    matched = labels.renamed(
        {name: images[0] for name, images in found.items() if len(images) == 1}
    )
    matched.held_out -= matched.images.keys()
    for name in labels.images:
        if len(images := found[name]) != 1:
            reason = f"could be {' or '.join(images[:3])}" if images else "no such image"
            matched.skipped.append({"file": name, "reason": reason})
    return matched


def joined(parts: Sequence[Labels], folder: Path) -> Labels:
    """Matched labels of several files as one."""
    if len(parts) == 1:
        return parts[0]
    whole = Labels(folder, parts[0].kind, split=parts[0].split)
    for part in parts:
        for name, found in part.images.items():
            whole.add(name, found)
        whole.sizes |= part.sizes
        whole.held_out |= part.held_out
        whole.predicted |= part.predicted
        whole.unseen |= part.unseen
        # The files of two folders may both count their groups from 1.
        home = f"{part.source.parent.name}/" if len({x.source.parent for x in parts}) > 1 else ""
        whole.groups |= {name: home + group for name, group in part.groups.items()}
        whole.shared |= part.shared
        whole.classes += part.classes
        whole.notes += [note for note in part.notes if note not in whole.notes]
        whole.files += part.files
        whole.skipped += part.skipped
    whole.notes.append(f"Files used: {quoted(str(part.source) for part in parts)}.")
    return whole


def _home(path: Path) -> Path:
    """The folder that a label file speaks for."""
    return path.parent.parent if path.parent.name.lower() in _LABEL_FOLDERS else path.parent


def _nearby_folder(path: Path, index: ImageIndex) -> str | None:
    """The folder of images that a label file lies in, with its final slash."""
    home = Path(os.path.relpath(_home(path), index.root))
    prefix = f"{home.as_posix()}/"
    return prefix if any(name.startswith(prefix) for name in index.names) else None


def _split_folder(path: Path, index: ImageIndex) -> str | None:
    """The folder of the split that a label file is named for, with its final slash."""
    if role := split_in_name(path):
        for folder in sorted({name.rpartition("/")[0] for name in index.names}):
            parts = folder.split("/")
            if role in (roles := list(map(split_role, parts))):
                return "/".join(parts[: roles.index(role) + 1]) + "/"
    return None


def _read_for_its_images(path: Path, request: Request) -> Labels:
    """Read a file. Its names are looked up first among the images that it belongs with."""
    index = request.index
    labels = read_file(path, request)
    matched = match_labels(labels, index)
    if prefix := _split_folder(path, index) or _nearby_folder(path, index):
        names = [name.removeprefix(prefix) for name in index.names if name.startswith(prefix)]
        nearby = match_labels(labels, ImageIndex(index.root / prefix, names))
        if len(nearby.images) >= len(matched.images):
            return nearby.renamed({name: prefix + name for name in names})
    return matched


def is_of_another_split(path: Path, root: Path, wanted: str | None) -> bool:
    roles = {split_in_name(path), *map(split_role, path.parent.relative_to(root).parts)} - {None}
    return wanted not in (None, "all") and bool(roles) and split_role(wanted or "") not in roles


def label_files(listing: Listing, request: Request) -> list[Path]:
    """The files that may hold labels for many images, the likeliest first."""
    stems = {image_id(name).rpartition("/")[2] for name in request.index.names}
    files = [
        path
        for path in listing.paths(*FILE_SUFFIXES, ".txt")
        if path.stem not in stems
        and (path.suffix.lower() != ".txt" or (split_in_name(path) and is_numbered_list(path)))
        and not path.name.startswith("~$")  # Excel's lock on an open workbook.
        and not _NOT_LABELS.search(path.name.lower())
        and (path.suffix.lower() != ".xml" or path.name.lower() in _USUAL_FILES)
    ]

    def rank(path: Path) -> tuple[int, int]:
        name = path.name.lower()
        order = _USUAL_FILES.index(name) if name in _USUAL_FILES else len(_USUAL_FILES)
        return len(_home(path).parts), order

    return sorted(files, key=rank)


def _usual_files(files: Sequence[Path], root: Path, request: Request, named: bool) -> list[Path]:
    """One file with a usual name for each folder of images, or for each split."""
    folders = {parent for name in request.index.names for parent in (root / name).parents}
    chosen: dict[tuple[Path, str | None], Path] = {}
    for path in files:
        name, home, role = path.name.lower(), _home(path), split_in_name(path)
        is_coco = name.startswith("instances") and name.endswith(".json")
        is_usual = name in _USUAL_FILES or is_coco or bool(split_role(path.stem))
        if name in _NAMES_THAT_OTHER_PROGRAMS_USE and not named:
            is_usual = path.with_name("media.csv").is_file()
        is_covered = any(
            other in (home, *home.parents) and (other_role in (None, role) or not role)
            for other, other_role in chosen
        )
        if is_usual and not is_covered and (named or home in folders):
            chosen[home, role] = path
    return list(chosen.values())


def _try_files(files: Sequence[Path], request: Request) -> tuple[list[Labels], list[SpdlError]]:
    """The files that name any of the images, and the errors of those that cannot be read."""
    found, errors = [], []
    for path in files[:_MAX_FILES_TRIED]:
        try:
            labels = _read_for_its_images(path, request)
        except SpdlError as error:
            errors.append(error)
        else:
            found += [labels] if labels.images else []
    return found, errors


def read_one_of(files: Sequence[Path], request: Request, flag: str) -> Labels | None:
    """The labels in the only one of `files` that has any."""
    found, errors = _try_files(files, request)
    disjoint = sum(len(x.images) for x in found) == len({name for x in found for name in x.images})
    if not disjoint or len(files) > _MAX_FILES_TRIED:
        raise SpdlError(
            f"Several files could hold the labels: {quoted(map(str, files))}. "
            f"Choose one with {flag}."
        )
    if not found and errors:
        raise SpdlError(f"{errors[0]} If the labels are in another file, name it with {flag}.")
    return joined(found, request.index.root) if found else None


def read_known_layout(
    listing: Listing, files: Sequence[Path], request: Request, *, named: bool
) -> Labels | None:
    """From files with usual names, or one file per image, or VOC's lists."""
    root = listing.root
    if usual := _usual_files(files, root, request, named):
        parts = [_read_for_its_images(path, request) for path in usual]
        return joined([part for part in parts if part.images] or parts, root)
    paths = listing.paths(".xml", ".json", ".txt")
    labels = read_sidecars(root, paths, request, named=named)
    if not labels:
        lists = [path for path in paths if named or path.parent.name == "Main"]
        if lists := list(filter(is_class_list, lists)):
            labels = read_class_lists(root, lists, request)
    return labels and match_labels(labels, request.index)


def read_named(source: Path, request: Request, split: str | None = None) -> Labels:
    """The labels in a file or folder that the user named, matched to the images."""
    index = request.index
    labels: Labels | None
    if source.is_dir():
        listing = list_folder(source, named=True)
        files = label_files(listing, request)
        files = [path for path in files if not is_of_another_split(path, source, split)]
        labels = read_known_layout(listing, files, request, named=True)
        if request.for_boxes:
            labels = (
                labels or read_masks(listing, request) or read_one_of(files, request, "--boxes")
            )
        else:
            labels = labels or read_one_of(files, request, "--tags") or read_masks(listing, request)
        if not labels:
            raise SpdlError(
                f"{source} holds no mask or VOC, YOLO or LabelMe file that is named like an image "
                f"in {index.root}, such as '{index.names[0]}', and no other file of their labels."
            )
        labels.notes += note_on_unused(files, labels)
    else:
        labels = _read_for_its_images(source, request)
    return require_matches(labels, index)


def require_matches(labels: Labels, index: ImageIndex) -> Labels:
    if not labels.images:
        example = "".join(f" It lists '{x['file']}': {x['reason']}." for x in labels.skipped[:1])
        raise SpdlError(
            f"{labels.source} names none of the images in {index.root}, such as "
            f"'{index.names[0]}'.{example} {' '.join(labels.notes)}".strip()
        )
    return labels


def note_on_unused(files: Sequence[Path], labels: Labels) -> list[str]:
    used = set(labels.files)
    unused = [str(path) for path in files if path not in used]
    return [f"Files not used: {quoted(unused, 4)}."] if unused else []


def settle_unlabelled(labels: Labels, images: Sequence[str]) -> None:
    """Decide whether the images that nobody labelled are negatives, or were never looked at.

    Those are the images with no YOLO file, and those that a tool such as CVAT lists with no label.
    They are negatives unless they are the majority, or other images are labelled "empty".
    """
    unusable = {item["file"] for item in labels.skipped if item["reason"].startswith("could be")}
    photos = [name for name in images if not is_video(name)]
    no_file = yolo.backgrounds(photos, labels.images) if labels.kind == "yolo" else []
    no_file = [name for name in no_file if image_id(name).rpartition("/")[2] not in unusable]
    if len(no_file) > len(labels.images):
        labels.notes.append(
            f"Most images ({len(no_file)}) have no label file, so they count as not labelled yet, "
            "and are left out. To make one a background, give it an empty file."
        )
    elif no_file:
        labels.images |= {name: [] for name in no_file}
        labels.notes.append(
            f"{len(no_file)} image(s) have no label file, which in YOLO makes them backgrounds: "
            f"{quoted(no_file, 3)}. If they are only not labelled yet, move them elsewhere."
        )
    if not (unseen := sorted(name for name in labels.unseen if not labels.images[name])):
        return
    names = {label.name for found in labels.images.values() for label in found if not label.shape}
    if 2 * len(unseen) > len(labels.images) or any(map(means_nothing, names)):
        labels.drop(unseen)
        outcome = "count as not labelled yet, and are left out. To keep one, tag it 'empty'"
    else:
        outcome = "count as negatives. If they are only not labelled yet, move them elsewhere"
    labels.notes.append(f"{len(unseen)} image(s) with no label ({quoted(unseen, 3)}) {outcome}.")
