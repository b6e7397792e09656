"""An export that was corrected elsewhere comes back through `--boxes`."""

import csv
import json

import numpy as np
import pytest

from spdl_d2.export.formats import FORMATS
from spdl_d2.readers.folder import list_images, read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions
from spdl_d2.structures.boxes import ScoredBoxes
from tests.export.conftest import CLASSES, FOUND, MODEL_BOXES, files_in
from tests.helpers import read_json, write, write_image

NESTED = FOUND | {"cats/d.png": MODEL_BOXES[:1], "dogs/images/d.gif": MODEL_BOXES[1:]}


def given_boxes(tmp_path, boxes):
    """Each image's verified (class, box) pairs, as training would get them; None if it has none."""
    photos = tmp_path / "photos"
    write_image(photos / "not exported.png")
    with (tags := tmp_path / "tags.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(name, CLASSES[1]) for name in list_images(photos)]
        csv.writer(file).writerows([("image", "tags"), *rows])
    folder = read_tagged_folder(photos, tags, TagOptions(accept_predictions=True), boxes=boxes)
    return {
        record.name: None if record.verified is None else pairs(record.verified, folder.classes)
        for record in folder.records
    }


def pairs(found, classes=CLASSES):
    boxes = np.round(found.boxes.astype(float), 2).tolist()
    return sorted((classes[label], box) for label, box in zip(found.classes, boxes, strict=True))


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("coco", "."),
        ("coco", "annotations.json"),
        ("voc", "."),
        ("yolo", "."),
        ("yolo", "data.yaml"),
    ],
)
def test_exported_boxes_come_back_as_they_were(export, tmp_path, kind, path):
    expected = {name: pairs(found) for name, found in NESTED.items()} | {"not exported.png": None}
    assert given_boxes(tmp_path, export(kind, NESTED) / path) == expected


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo", "label-studio", "csv"])
def test_no_name_costs_an_image_its_boxes(export, tmp_path, kind):
    names = [
        "b.png",
        "b.png.jpg",
        "B.png",
        "c.png",
        "c.png.jpg",
        "new\nline.png",
        "x" * 248 + ".png",
    ]
    names += [
        f"{folder}{x}.png"
        for x in ("train", "test", "license", "classes")
        for folder in ("", "p/q/")
    ]
    found = {
        name: ScoredBoxes([[index, 2, 30, 20]], [1], [1], verified=True)
        for index, name in enumerate(names)
    }
    out = export(kind, found, draw=True)
    assert len(files_in(out / "drawn")) == len(names)
    given = given_boxes(
        tmp_path, out / {"label-studio": "tasks.json", "csv": "boxes.csv"}.get(kind, "")
    )
    assert {name: given[name] for name in names} == {x: pairs(found[x]) for x in names}


def test_from_label_studio_only_submitted_tasks_come_back(export, tmp_path):
    tasks = read_json(export("label-studio", NESTED) / "tasks.json")
    for task in tasks[1], tasks[4]:  # As "Submit" does, with the prediction left as it is.
        task["annotations"] = [{"result": task["predictions"][0]["result"]}]
    submitted = ["b.png", "c 100%.png", "dogs/images/d.gif"]
    given = given_boxes(tmp_path, write(tmp_path / "project.json", json.dumps(tasks)))
    assert {name: x for name, x in given.items() if x is not None} == {
        name: pairs(NESTED[name]) for name in submitted
    }


@pytest.mark.parametrize("place", [".", "found"])
@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_among_the_images_is_read_neither_as_tags_nor_as_images(
    export, tmp_path, kind, place
):
    export(
        kind,
        {"cats/a.png": MODEL_BOXES, "dogs/b.png": MODEL_BOXES},
        draw=True,
        out=tmp_path / "photos" / place,
    )
    folder = read_tagged_folder(tmp_path / "photos")
    assert [record.name for record in folder.records] == ["cats/a.png", "dogs/b.png"]
    assert folder.classes == ["cats", "dogs"] and len(list_images(tmp_path / "photos")) == 2
