"""Finding the tags of a folder of images: in the files that the user names, or else with it."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from shlex import quote

from ..errors import SpdlError
from .class_names import keep_named, spellings_of
from .formats.folders import read_folders, say_where_or_when
from .formats.keywords import read_keywords
from .formats.labels import EMPTY, Labels, Request
from .formats.options import TagOptions, as_names
from .images import images_in
from .listing import Listing, list_folder
from .names import IMAGE_FOLDERS, ImageIndex, class_key, means_nothing, names_no_class, split_role
from .sources import (
    is_of_another_split,
    joined,
    label_files,
    note_on_unused,
    read_known_layout,
    read_named,
    read_one_of,
    require_matches,
    settle_unlabelled,
)
from .splits import Split, split_in_name


def _without(listing: Listing, taken: Collection[Path]) -> Listing:
    if not taken:
        return listing
    absolute = set(map(os.path.abspath, taken))
    kept = [x for x in listing.files if os.path.abspath(listing.root / x) not in absolute]
    return replace(listing, files=kept)


def _folders_beside(root: Path) -> Iterator[Path]:
    """Where the usual layouts keep the labels of a folder of images, if not inside it."""
    here = Path(os.path.abspath(root))
    twins = ("labels", "Annotations", "annotations", "ANNOTATIONS")
    if here.name.lower() in IMAGE_FOLDERS:
        yield from (here.parent / twin for twin in (*twins, "ImageSets/Main"))
    elif here.parent.name.lower() in IMAGE_FOLDERS:
        yield from (here.parent.parent / twin / here.name for twin in twins)
        yield here.parent.parent / "annotations"
    elif split_role(here.name):
        yield here.parent / "annotations"


def _read_beside(root: Path, request: Request, taken: Collection[Path]) -> Labels | None:
    wanted = request.options.split or split_role(Path(os.path.abspath(root)).name) or "train"
    for folder in filter(Path.is_dir, _folders_beside(root)):
        listing = _without(list_folder(folder), taken)
        files = [
            x for x in label_files(listing, request) if not is_of_another_split(x, folder, wanted)
        ]
        labels = read_known_layout(listing, files, request, named=True)
        if labels and labels.images:
            return labels
    return None


def _class_keys(labels: Labels) -> set[str]:
    return {class_key(label.name) for found in labels.images.values() for label in found}


def _only_boxes_a_few(labels: Labels, by_folder: Labels) -> bool:
    """Whether someone has boxed some of the images in folders that are named for the classes."""
    is_few = 2 * len(labels.images) < len(by_folder.images)
    is_per_image = labels.kind in ("voc", "yolo", "labelme", "Create ML")
    return is_few and is_per_image and not _class_keys(labels).isdisjoint(_class_keys(by_folder))


def _has_labels(path: Path, request: Request) -> bool:
    try:
        return read_one_of([path], request, "--tags") is not None
    except SpdlError:
        return False


def _overrules_folders(labels: Labels, by_folder: Labels) -> bool:
    """Whether a file with an unusual name holds the tags, although the folders could too."""
    if 2 * len(labels.images) <= len(by_folder.images):
        return False
    keys, folders = _class_keys(labels), _class_keys(by_folder)
    if all(map(str.isdecimal, keys)) and len(keys) <= len(folders):  # It only numbers them.
        return False
    has_flags = any(not x.present for found in labels.images.values() for x in found)
    if has_flags and keys.isdisjoint(folders):
        raise SpdlError(
            f"The classes could be the columns of {labels.source}, or the folders. Pass --tags "
            f"{labels.source}, or name a folder, as in --keep-tags {quote(min(folders))}."
        )
    return True


def discover(
    listing: Listing, request: Request, taken: Collection[Path] = (), names: Collection[str] = ()
) -> Labels | None:
    """The labels that lie with the images, or else the names of their folders.

    Args:
        listing: of the images' folder.
        request: with the images of the split that is used.
        taken: the files of --boxes. They cover only some images, so they are not the tags.
        names: those of --names. With them, there need be no tags.
    """
    root, options, index = listing.root, request.options, request.index
    own = set(index.names if options.accept_predictions else listing.files)
    listing = _without(listing, taken)
    every_file, wanted = label_files(listing, request), options.split or "train"
    files = [path for path in every_file if not is_of_another_split(path, root, wanted)]
    if not files and not options.split and len(index.names) >= len(images_in(listing)):
        files = every_file  # The folder holds nothing but another split.
    # The folders of an export's crops are named for what a model took them for.
    named = replace(options, keep_tags=[*as_names(options.keep_tags), *spellings_of(names)])
    by_folder, question = read_folders(root, [x for x in index.names if x in own], named)
    folders = _class_keys(by_folder)
    name_classes = bool(folders) and not say_where_or_when(folders)
    are_classes = name_classes and len(folders) > 1
    if are_classes:  # Beside class folders, train.csv often just lists files.
        files = [x for x in files if not split_role(x.stem) or _has_labels(x, request)]
    labels = read_known_layout(listing, files, request, named=False)
    labels = labels or _read_beside(root, request, taken)
    if labels and _only_boxes_a_few(labels, by_folder):
        by_folder.notes.append(
            f"The {labels.kind} files of {len(labels.images)} image(s) are not used. To train on "
            f"their boxes, pass --boxes {labels.source}."
        )
        labels = by_folder
    if not labels and folders.isdisjoint(map(class_key, as_names(options.keep_tags))):
        try:
            labels = read_one_of(files, request, "--tags")
        except SpdlError:
            if not (name_classes or names):
                raise
        if labels and are_classes and not _overrules_folders(labels, by_folder):
            labels = None
    if not (labels := labels or (by_folder if by_folder.images else None)):
        return None
    if labels is by_folder and question and not names:
        raise SpdlError(question)
    if labels.files and all(map(split_in_name, labels.files)):
        labels.split = labels.split or wanted
    labels.notes += note_on_unused(every_file, labels)
    return require_matches(labels, index)


def _find_tags(
    listing: Listing, request: Request, given: Labels | None, names: Collection[str]
) -> Labels:
    """They list no image if there are no tags but those of the `given` boxes, or only `names`."""
    options, labels = request.options, None
    if options.keywords:
        labels = read_keywords(request)
    labels = labels or discover(listing, request, given.files if given else (), names)
    if labels and names:
        keep_named(labels, [*names, *as_names(options.keep_tags), *as_names(options.negative_tags)])
    if labels:
        return labels
    if names:
        unused = note_on_unused(label_files(listing, request), labels := Labels(listing.root, ""))
        return replace(labels, notes=[] if given else unused)
    if given:
        return Labels(given.source, given.kind, classes=given.classes)
    advice = (
        "Sort the images into a folder per class, give a file of tags or a folder of masks with "
        "--tags, read the images' own keywords with --keywords, or let `spdl train` tag them from "
        "the --names of the classes."
    )
    of_split = f" for the split '{request.options.split}'" if request.options.split else ""
    raise SpdlError(
        " ".join([f"No tags were found in {listing.root}{of_split}.", advice, *listing.notes()])
    )


def _put_persons_first(parts: Sequence[Labels], incomplete: bool) -> None:
    """Drop a model's labels where another file has a person's word on the same class."""
    by_model = [x for x in parts if any(y.chance for found in x.images.values() for y in found)]
    for model, other in product(by_model, parts):
        used, every = _class_keys(other), _class_keys(model)
        for image in model.images.keys() & other.images.keys() if other is not model else ():
            found = other.images[image]
            said = {class_key(x.name) for x in found if not x.chance and x.present is not None}
            if found and all(x == EMPTY or means_nothing(x.name) for x in found):
                said = every
            elif not incomplete and not any(x.chance or names_no_class(x.name) for x in found):
                said |= used - {class_key(x.name) for x in found}
            own = model.images[image]
            own[:] = [x for x in own if not x.chance or class_key(x.name) not in said]


def read_tags(
    listing: Listing,
    splits: dict[Path | None, Split],
    options: TagOptions,
    given: Labels | None,
    untagged: set[str],
    names: Collection[str] = (),
) -> Labels:
    """The tags of each source in `splits`, as one. None stands for those found with the images."""
    parts = []
    for source, split in splits.items():
        images = split.images if source else [x for x in split.images if x not in untagged]
        if not images:
            raise SpdlError(f"Every image of {listing.root} is in a folder of --untagged.")
        request = Request(ImageIndex(listing.root, images), options)
        if source:
            labels = read_named(source, request, options.split)
        else:
            labels = _find_tags(listing, request, given, names)
        if options.split not in (None, "all") and not (split.note or labels.split):
            raise SpdlError(
                f"No split '{options.split}' was found in {listing.root} or in {labels.source}."
            )
        settle_unlabelled(labels, [name for name in images if name not in untagged])
        if labels.images or not names:
            labels.notes.insert(0, f"Tags come from {labels.source} ({labels.kind}).")
        parts.append(labels)
    _put_persons_first(parts, options.incomplete)
    return joined(parts, parts[0].source)
