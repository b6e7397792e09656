"""`spdl label`: the boxes that training found for its own images."""

import os
from pathlib import Path

from ..errors import SpdlError
from ..export.exporter import Exporter, ExportResult
from ..export.folder import ExportFolder
from ..export.labelled import LabelledImage, LabelledSet, file_stems
from ..review.hardest import hardest_images
from ..runs.corrections import corrected_labels, verified_names
from ..runs.folder import RunFolder


def label(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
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
        format: "coco", "voc", "yolo", "label-studio" or "csv".
        draw: whether to also write the images with their boxes drawn, to `out/drawn`.
        hardest: export only this many images, those most worth correcting.
        images: the folder that holds the training images now, if they have moved.
        masks: whether to write the run's masks, if it has any and the format can hold them.
    """
    if hardest is not None and hardest < 1:
        raise SpdlError(f"--hardest is {hardest}; it must be at least 1.")
    run_folder = RunFolder(os.fspath(run))
    run_folder.require_finished()
    records = run_folder.records(None if images is None else Path(images))
    if draw and not any(Path(record.file_name).is_file() for record in records):
        raise SpdlError(
            f"The training images, such as {records[0].file_name}, are not there any more. Give "
            "the folder that holds them now with --images."
        )
    chosen = range(len(records)) if hardest is None else hardest_images(run_folder, hardest)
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
    classes = run_folder.read("classes.json")["names"]
    with ExportFolder(Path(out)) as folder:
        exporter = Exporter(folder, format, draw)
        exporter.check({records[index].name: Path(records[index].file_name) for index in chosen})
        return exporter.write(LabelledSet(classes, lambda: labelled))
