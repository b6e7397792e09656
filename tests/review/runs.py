"""Run folders that are written out, not trained, so that a test can state every box."""

from spdl_d2.runs.correction_file import Work, changing_corrections
from spdl_d2.runs.folder import FINAL_MODEL, ModelFolder, Seeds
from spdl_d2.runs.images import to_entry
from spdl_d2.structures.boxes import ScoredBoxes
from spdl_d2.structures.records import ImageRecord
from tests.helpers import ROOT, write, write_image

SIZE = (200, 100)
LEFT, RIGHT, BOTH = [20, 20, 60, 60], [120, 20, 160, 60], [15, 15, 165, 65]
WHOLE = [0, 0, *SIZE]


def boxes(*rows, **fields):
    """Each row is (box, class) or (box, class, score)."""
    scores = [row[2] if len(row) > 2 else 0.9 for row in rows]
    return ScoredBoxes([row[0] for row in rows], [row[1] for row in rows], scores, **fields)


def write_run(folder, labels, classes=("bird", "cat"), seeds=None, names=None, stored=None):
    """A finished run in `folder`/run, on noise images in `folder`/images, tagged as labelled.

    `seeds` and `stored` (further keys of pictures.json) are by image index.
    """
    run, classes = ModelFolder(folder / "run"), list(classes)
    names = names or [f"{index:02}.png" for index in range(len(labels))]
    paths = [write_image(folder / "images" / name, SIZE) for name in names]
    records = [
        ImageRecord(str(path), name, name, *SIZE, "", sorted(set(found.classes.tolist())))
        for path, name, found in zip(paths, names, labels, strict=True)
    ]
    entries = [
        to_entry(record)
        | {"scores": dict.fromkeys(record.tags, 0.9), "top_boxes": {}}
        | (stored or {}).get(index, {})
        for index, record in enumerate(records)
    ]
    stage = {"name": "W0", "mAP": None, "AP": {}, "CorLoc": None, "precision": None, "seconds": 1}
    stage |= {"selected_images": len(labels), "selected_classes": classes}
    run.write("run.json", {"inputs": {}})
    run.write("results.json", {"stages": [stage]})
    run.write("pictures.json", {"pictures": entries})
    run.write("classes.json", {"names": classes, "thresholds": [0.5] * len(classes)})
    run.write_boxes("labels.json", records, labels, classes)
    run.write_boxes("pseudo_boxes/W0.json", records, labels, classes)
    run.write_boxes("top_boxes/W0.json", records, [x.best_per_class() for x in labels], classes)
    seeded = [(seeds or {}).get(index, found) for index, found in enumerate(labels)]
    run.save_seeds(Seeds(seeded))
    write(run.path / "config.yaml", (ROOT / "tests/stored/format1/run/config.yaml").read_text())
    write(run.path / FINAL_MODEL, "")
    return run


def items(*rows):
    """Each row is (box, class)."""
    return [{"box": box, "label": label} for box, label in rows]


def correct(run, name, *rows):
    """Mark an image of the model folder `run` as done, with these (box, class) rows."""
    (record,) = (x for x in run.first.records() if x.name == name)
    with changing_corrections(run) as said:
        said.set_work(name, (record.width, record.height), Work(items(*rows)))
