"""`spdl label`: the boxes that training found for its own images."""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..errors import SpdlError
from ..export.exporter import Exporter, ExportResult
from ..export.folder import ExportFolder
from ..export.labelled import LabelledImage, LabelledSet, file_stems
from ..review.hardest import rank_images
from ..runs.corrections import corrected_labels, verified_names
from ..runs.images import changed_names
from ..runs.run import open_model

_CHANGED = "it has changed since the run saw it, so it is left out with its boxes"


def label(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: int | None = None,
    format: str = "coco",
    draw: bool = False,
    hardest: int | None = None,
    images: str | os.PathLike[str] | None = None,
    masks: bool = True,
) -> ExportResult:
    """Write boxes for a run's training images, consistent with their tags.

    Boxes that a person gave or corrected are written as they were given, and marked as verified.

    Args:
        run: a finished run's folder.
        out: the folder to write to.
        model: the number of one of its models. By default the current one.
        format: "coco", "voc", "yolo", "label-studio" or "csv".
        draw: whether to also write the images with their boxes drawn, to `out/drawn`.
        hardest: export only this many images, those most worth correcting.
        images: the folder that holds the training images now, if they have moved.
        masks: whether to write the run's masks, if it has any and the format can hold them.
    """
    if hardest is not None and hardest < 1:
        raise SpdlError(f"--hardest is {hardest}; it must be at least 1.")
    run_folder = open_model(run, model)
    records = run_folder.records(None if images is None else Path(images))
    if draw and not any(Path(record.file_name).is_file() for record in records):
        raise SpdlError(
            f"The training images, such as {records[0].file_name}, are not there any more. Give "
            "the folder that holds them now with --images."
        )
    changed = set(changed_names(records))
    if len(changed) == len(records):
        raise SpdlError(
            f"Every training image, such as {records[0].file_name}, has changed since the run saw "
            "it, so its boxes do not fit. Give the folder of the originals with --images."
        )
    ranked = range(len(records)) if hardest is None else (x.index for x in rank_images(run_folder))
    chosen = list(islice((x for x in ranked if records[x].name not in changed), hardest))
    if not chosen:
        raise SpdlError(f"All images of {run_folder.path} are verified: none is left to correct.")

    found, verified = corrected_labels(run_folder), verified_names(run_folder)
    stems = file_stems([record.name for record in records])
    labelled = []
    for index in chosen:
        record, boxes = records[index], found[index]
        if not masks:
            boxes = boxes.plain(*boxes.extras.keys() - {"masks"})
        labelled.append(
            LabelledImage(
                name=record.name,
                stem=stems[record.name],
                width=record.width,
                height=record.height,
                boxes=boxes,
                file=Path(record.file_name),
                verified=record.name in verified,
            )
        )
    classes = run_folder.classes()
    with ExportFolder(Path(out)) as folder:
        exporter = Exporter(folder, format, draw)
        exporter.check({records[index].name: Path(records[index].file_name) for index in chosen})
        result = exporter.write(LabelledSet(classes, lambda: labelled))
    left_out = [{"file": name, "reason": _CHANGED} for name in sorted(changed)]
    return replace(result, skipped=left_out + result.skipped)
