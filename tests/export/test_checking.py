"""`spdl check` draws the boxes that it is given, and knows an export that nobody corrected."""

import json

import numpy as np
import pytest
from PIL import Image

from spdl_d2 import SpdlError, check
from spdl_d2.readers.ground_truth import read_boxed_folder
from tests.export.conftest import CLASSES, MODEL_BOXES, files_in
from tests.helpers import write

LABELS = {"coco": "", "voc": "", "yolo": "", "csv": "boxes.csv", "label-studio": "tasks.json"}


def boxed_images(photos, boxes):
    summary = check(photos, boxes=boxes)
    return summary["boxed_images"], {item["image"] for item in summary["box_list"]}


@pytest.mark.parametrize("kind", LABELS)
def test_of_an_unedited_export_only_a_persons_boxes_count(export, tmp_path, kind):
    out, photos = export(kind), tmp_path / "photos"
    assert boxed_images(photos, out / LABELS[kind]) == (1, {"c 100%.png"})
    if kind != "yolo":  # The others tell by their content too, wherever they were copied.
        (out / ".spdl-export").unlink()
        assert boxed_images(photos, out / LABELS[kind]) == (1, {"c 100%.png"})


@pytest.mark.parametrize("kind", LABELS)
def test_a_models_boxes_alone_are_neither_given_nor_true(export, tmp_path, kind):
    boxes = export(kind, {"a.png": MODEL_BOXES}) / LABELS[kind]
    with pytest.raises(SpdlError, match=r"nobody has corrected.*--accept-predictions"):
        check(tmp_path / "photos", boxes=boxes)
    with pytest.raises(SpdlError, match="nobody has corrected"):
        read_boxed_folder(tmp_path / "photos", boxes, CLASSES)


def test_an_edited_file_of_an_export_counts(export, tmp_path):
    out = export("yolo", {"a.png": MODEL_BOXES, "b.png": MODEL_BOXES})
    write(out / "labels/b.txt", "1 0.5 0.5 0.5 0.5\n")
    assert boxed_images(tmp_path / "photos", out) == (1, {"b.png"})


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("a.jpg", "b.png"):
        Image.new("RGB", (200, 150)).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def box_file(photos, *names):
    rows = "".join(f"{name},fox,40,60,160,120\n" for name in names)
    return write(photos.parent / "boxes.csv", f"image,class,xmin,ymin,xmax,ymax\n{rows}")


def test_draw_shows_the_boxes_where_they_were_read_and_replaces_its_own_files(photos, spdl):
    out = photos / "drawn"
    spdl("check", photos, "--boxes", box_file(photos, "a.jpg", "b.png"), "--draw", out)
    assert files_in(out) == ["a.jpg", "b.png.jpg"]
    rows, columns = np.nonzero(np.asarray(Image.open(out / "a.jpg").convert("L"))[60:] > 40)
    assert [columns.min(), columns.max(), rows.max() + 60] == pytest.approx([40, 160, 120], abs=1)
    printed = spdl("check", photos, "--boxes", box_file(photos, "a.jpg"), "--draw", out, "--json")
    assert (files_in(out), json.loads(printed)["unmentioned"]) == (["a.jpg"], 1)


def test_draw_replaces_neither_a_photo_nor_an_export(photos, export):
    boxes, before = box_file(photos, "a.jpg"), (photos / "a.jpg").read_bytes()
    for out in (photos, export("coco", photos=photos.parent / "others")):
        files = files_in(out)
        with pytest.raises(SpdlError, match="Choose another --draw"):
            check(photos, boxes=boxes, draw=out)
        assert files_in(out) == files
    assert (photos / "a.jpg").read_bytes() == before
