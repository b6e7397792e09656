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
from ..runs.correction_file import load_corrections
from ..runs.corrections import class_names, said_present
from ..runs.folder import ModelFolder
from ..runs.images import has_changed
from ..runs.run import open_model
from ..runs.streaming import stream_corrected
from ..utils.spool import Spool
from ..utils.threads import read_ahead

_CHANGED = "it has changed since the run saw it, so it is left out with its boxes"
_UNBOXED = "the model has no box for the tag that was added in review; box it there, or retrain"


def _read_images(
    run: ModelFolder, images: Path | None, masks: bool, spool: Spool[LabelledImage]
) -> tuple[list[str], dict[str, str]]:
    """Put the run's images, without stems, into `spool`. Returns all names, and the unfit."""
    names, changed, unboxed, decided = [], {}, {}, load_corrections(run).tags
    checked = read_ahead(lambda x: (x, has_changed(x.record)), stream_corrected(run, images))
    for (record, boxes, verified), is_changed in checked:
        names.append(record.name)
        if is_changed:
            changed[record.name] = _CHANGED
        elif not verified and said_present(decided.get(record.name, ())) - set(boxes.classes):
            unboxed[record.name] = _UNBOXED  # Another tool would learn the object as background.
        spool.append(
            LabelledImage(
                name=record.name,
                stem="",
                width=record.width,
                height=record.height,
                boxes=boxes if masks else boxes.plain(*boxes.extras.keys() - {"masks"}),
                file=Path(record.file_name),
                verified=verified,
                digest=record.digest,
                group=record.group,
            )
        )
    if images and not any((images / name).is_file() for name in names):
        raise SpdlError(f"{images} holds none of the images of {run.path}, such as '{names[0]}'.")
    if len(changed) == len(names):
        raise SpdlError(
            f"Every training image, such as {spool[0].file}, has changed since the run saw it, so "
            "its boxes do not fit. Give the folder of the originals with --images."
        )
    return names, unboxed | changed


def label(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: int | None = None,
    format: str = "coco",
    draw: bool = False,
    crops: bool = False,
    keep_gps: bool = False,
    events: float | None = None,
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
        format: "coco", "voc", "yolo", "label-studio", "csv", "counts" or "megadetector".
        draw: whether to also write the images with their boxes drawn, to `out/drawn`.
        crops: whether to also write each object as an image, to `out/crops/CLASS`.
        keep_gps: whether the photos that some formats copy keep their GPS position.
        events: makes "counts" give a row for each event, with the most objects seen at once. An
            event is a video, a group, or a folder's photos with at most these seconds between them.
        hardest: export only this many images, those most worth correcting.
        images: the folder that holds the training images now, if they have moved.
        masks: whether to write the run's masks, if it has any and the format can hold them.
    """
    if hardest is not None and hardest < 1:
        raise SpdlError(f"--hardest is {hardest}; it must be at least 1.")
    run_folder = open_model(run, model)
    with ExportFolder(Path(out)) as folder:
        exporter = Exporter(folder, format, draw, crops, keep_gps, events)
        spool: Spool[LabelledImage] = Spool()
        moved = None if images is None else Path(images)
        names, unfit = _read_images(run_folder, moved, masks, spool)
        ranked = (x.index for x in rank_images(run_folder)) if hardest else range(len(names))
        chosen = list(islice((x for x in ranked if names[x] not in unfit), hardest))
        if not chosen:
            raise SpdlError(
                f"All images of {run_folder.path} are verified: none is left to correct."
            )
        stems = Stems(names)

        def labelled_images() -> Iterator[LabelledImage]:
            return (replace(spool[index], stem=stems[names[index]]) for index in chosen)

        def files() -> Iterator[tuple[str, Path]]:
            return ((x.name, x.file) for x in labelled_images() if x.file)

        if exporter.pictures and not any(path.is_file() for _, path in files()):
            raise SpdlError(
                f"The training images, such as {next(files())[1]}, are not there any more. Give "
                "the folder that holds them now with --images."
            )
        exporter.check(stems, files())
        classes, white_level = class_names(run_folder), run_folder.config().SPDL.WHITE_LEVEL
        result = exporter.write(LabelledSet(classes, labelled_images, white_level=white_level))
    left_out = [{"file": name, "reason": reason} for name, reason in sorted(unfit.items())]
    return replace(result, skipped=left_out + result.skipped)
