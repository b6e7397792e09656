"""`spdl eval`."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from ..boxes import ScoredBoxes
from ..data.folder import list_images, match_labels, open_images
from ..data.formats.detect import read_labels
from ..data.formats.table import TableOptions
from ..data.names import class_key
from ..engine.predictor import Predictor
from ..engine.run_folder import RunFolder
from ..errors import SpdlError
from ..evaluation.record import record_evaluation
from ..evaluation.truth import truth_from_labels
from ..utils.files import value_digest
from ..utils.passes import map_network


def evaluate(
    run: str | os.PathLike[str], images: str | os.PathLike[str], boxes: str | os.PathLike[str]
) -> dict[str, Any]:
    """Score a run's detector against true boxes, and keep the result for its report.

    Args:
        run: the folder of a finished run.
        images: a folder of images.
        boxes: their true boxes, as a file or a folder.

    Returns:
        What `spdl eval --json` prints; docs/report.md lists the keys.
    """
    folder, images, boxes = RunFolder(Path(run)), Path(images), Path(boxes)
    predictor = Predictor(run, min_score=0)
    classes, thresholds = predictor.classes, folder.read("classes.json")["thresholds"]
    labels, names = read_labels(boxes, TableOptions()), list_images(images)
    matched, unmatched = match_labels(images, names, labels)
    records, skipped = open_images(images, sorted(matched))
    if not records:
        raise SpdlError(f"None of the images in {images} can be read.")
    truths = [truth_from_labels(matched[x.name], labels, x, classes) for x in records]
    if all(truth.difficult.all() for truth in truths):
        raise SpdlError(f"{boxes} has no boxes of this run's classes: {', '.join(classes)}.")
    known = set(map(class_key, classes))
    unknown = Counter(
        x.name for record in records for x in matched[record.name] if class_key(x.name) not in known
    )

    found = map_network(predictor, [x.file_name for x in records], "Detecting", predictor.device)
    # One file for each pair of places, so that scoring the same set again replaces its result.
    places = value_digest([str(images.resolve()), str(boxes.resolve())])
    summary = record_evaluation(
        folder,
        f"eval-{places[:8]}",
        records,
        list(map(ScoredBoxes.from_instances, found)),
        truths,
        classes,
        thresholds,
        title=f"{images.resolve().name} against {boxes.resolve().name}",
        unknown_classes=unknown,
    )
    return summary | {"unmentioned": len(names) - len(matched), "skipped": unmatched + skipped}
