"""Tagging a folder of images from the names of the classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..errors import SpdlError
from ..readers.class_names import GivenNames, read_class_names
from ..readers.folder import Place, Places, TaggedFolder, read_tagged_folder
from ..readers.formats.model_tags import holds_only_model_tags, tag_table
from ..readers.formats.options import TagOptions
from ..readers.names import is_video
from ..structures.records import ImageRecord
from ..tagging.encoder import Encoder
from ..tagging.tagger import Tagged, tag_from_names
from ..utils.cache import Cache
from ..utils.files import read_text, write_text
from .check import summarize


def with_model_tags(folder: TaggedFolder, tagged: Tagged) -> TaggedFolder:
    return replace(
        folder,
        classes=tagged.images.classes,
        records=tagged.images.records,
        notes=folder.notes + tagged.notes,
        warnings=tagged.warnings,
    )


def _by_file(records: Sequence[ImageRecord]) -> Iterator[ImageRecord]:
    """Tags name a video, and not its frames, so it gets the best chance that any of them has."""
    files = defaultdict(list)
    for record in records:
        video = record.name.rpartition("_")[0]
        files[video if record.group and is_video(video) else record.name].append(record)
    for name, frames in files.items():
        judged = [frame.model_labelled for frame in frames]
        chances = {label: max(x.get(label, 0) for x in judged) for label in judged[0]}
        yield replace(frames[0], name=name, model_chances=chances)


def tag(
    images: Place,
    names: GivenNames,
    out: Place,
    *,
    tags: Places = None,
    tag_model: Place | None = None,
    device: str | None = None,
    **tag_options: Any,
) -> dict[str, Any]:
    """Write the tags that a model gives the images, as a table that `tags=` reads.

    Args:
        images: the folder.
        names: the classes: a list, a text with commas between them, or a file with one on each
            line. Each is NAME or NAME: DESCRIPTION.
        out: the CSV file. One that holds anything but a model's tags is not replaced.
        tags: a person's tags of some images; by default those that lie with the images. They are
            kept, and calibrate the others.
        tag_model: another SigLIP model's name on the Hugging Face hub, or its folder.
        device: such as "cpu" or "mps". By default a CUDA device, if there is one.
        tag_options: how to read `tags`, named like the flags of `spdl check`.

    Returns:
        What `check` returns, for the tagged images.
    """
    out, options = Path(out), TagOptions(**tag_options)
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise SpdlError(f"--out is {out}. The tags are a table, so name a .csv file.")
    if not (classes := read_class_names(names, options)):
        raise SpdlError("Give the names of the classes, with --names.")
    folder = read_tagged_folder(Path(images), tags, options, names=classes)
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    encoder = Encoder(tag_model, device, Cache())
    folder = with_model_tags(folder, tag_from_names(folder.training_set(), classes, encoder))
    text = tag_table(_by_file(folder.records), folder.classes)
    if out.exists() and (old := read_text(out)) != text and not holds_only_model_tags(old):
        raise SpdlError(
            f"{out} holds more than a model's tags, so it is kept. Choose another file."
        )
    write_text(out, text)
    return summarize(folder)
