"""`spdl label`: the boxes that training found for its own images."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..errors import SpdlError
from ..export.exporter import Exporter, ExportResult
from ..export.folder import ExportFolder
from ..export.labelled import LabelledImage, LabelledSet
from ..export.names import Stems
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
    crops: bool = False,
    keep_gps: bool = False,
    hardest: int | None = None,
    images: str | os.PathLike[str] | None = None,
    masks: bool = True,
) -> ExportResult:
    """Write boxes for a run's training images, consistent with their tags.

    Boxes that a person gave or corrected are written as they were given, and marked as verified.
    An image whose content has changed since training is left out, and named in `skipped`.

    Args:
        run: a finished run's folder.
        out: the folder to write to.
        model: the number of one of its models. By default the current one.
        format: "coco", "voc", "yolo", "label-studio", "csv" or "counts".
        draw: whether to also write the images with their boxes drawn, to `out/drawn`.
        crops: whether to also write each object as an image, to `out/crops/CLASS`.
        keep_gps: whether the photos that some formats copy keep their GPS position.
        hardest: export only this many images, those most worth correcting.
        images: the folder that holds the training images now, if they have moved.
        masks: whether to write the run's masks, if it has any and the format can hold them.
    """
    if hardest is not None and hardest < 1:
        raise SpdlError(f"--hardest is {hardest}; it must be at least 1.")
    run_folder = open_model(run, model)
    records = run_folder.records(None if images is None else Path(images))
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
    stems = Stems([record.name for record in records])

    def labelled_images() -> Iterator[LabelledImage]:
        for index in chosen:
            record, boxes = records[index], found[index]
            yield LabelledImage(
                name=record.name,
                stem=stems[record.name],
                width=record.width,
                height=record.height,
                boxes=boxes if masks else boxes.plain(*boxes.extras.keys() - {"masks"}),
                file=Path(record.file_name),
                verified=record.name in verified,
                digest=record.digest,
            )

    white_level = run_folder.config().SPDL.WHITE_LEVEL
    labelled = LabelledSet(run_folder.classes(), labelled_images, white_level=white_level)
    with ExportFolder(Path(out)) as folder:
        exporter = Exporter(folder, format, draw, crops, keep_gps)
        if exporter.pictures and not any(Path(records[x].file_name).is_file() for x in chosen):
            raise SpdlError(
                f"The training images, such as {records[chosen[0]].file_name}, are not there any "
                "more. Give the folder that holds them now with --images."
            )
        exporter.check(stems, ((records[x].name, Path(records[x].file_name)) for x in chosen))
        result = exporter.write(labelled)
    left_out = [{"file": name, "reason": _CHANGED} for name in sorted(changed)]
    return replace(result, skipped=left_out + result.skipped)
