"""`spdl check` draws the boxes that it is given, and knows an export that nobody corrected."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from spdl_d2 import SpdlError, check
from spdl_d2.readers.ground_truth import read_boxed_folder
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes
from tests.export.conftest import CLASSES, MODEL_BOXES, files_in
from tests.helpers import read_json, write

LABELS = {"coco": "", "voc": "", "yolo": "", "csv": "boxes.csv", "label-studio": "tasks.json"}


def boxed_images(photos, boxes):
    summary = check(photos, boxes=boxes)
    return summary["boxed_images"], {item["image"] for item in summary["box_list"]}


@pytest.mark.parametrize("kind", LABELS)
def test_of_an_unedited_export_only_a_persons_boxes_count(export, tmp_path, kind):
    out, photos = export(kind), tmp_path / "photos"
    assert boxed_images(photos, out / LABELS[kind]) == (1, {"c 100%.png"})
    (out / ".spdl-export").unlink()  # They tell by their content too, wherever they were copied.
    assert boxed_images(photos, out / LABELS[kind]) == (1, {"c 100%.png"})


@pytest.mark.parametrize("kind", LABELS)
def test_a_models_boxes_alone_are_neither_given_nor_true(export, tmp_path, kind):
    boxes = export(kind, {"a.png": MODEL_BOXES}) / LABELS[kind]
    with pytest.raises(SpdlError, match=r"nobody has corrected.*--accept-predictions"):
        check(tmp_path / "photos", boxes=boxes)
    with pytest.raises(SpdlError, match="nobody has corrected"):
        read_boxed_folder(tmp_path / "photos", boxes, CLASSES)


def saved_again(path):
    """The same boxes in another order, with other spaces, line ends and spellings of numbers."""
    text = path.read_text()
    if path.suffix == ".json":
        content = json.loads(text)
        content["annotations"].reverse()
        del content["info"]
        text = json.dumps(content, indent=4, sort_keys=True)
    elif path.suffix == ".xml":
        text = re.sub(r"<score>.*</score>|  +", "", text)
    else:
        lines = re.sub(r"\d+\.\d+", lambda x: f"{float(x[0]):g}", text).splitlines()
        head = int(path.suffix == ".csv")
        text = "\n".join(lines[:head] + lines[head:][::-1])
        text = text.replace(",", ";").replace(".5", ",5") if head else text
    write(path, text.replace("\n", "\r\n"))


@pytest.mark.parametrize(
    ("kind", "files", "old", "new"),
    [
        ("coco", "annotations.json", "[2.0, 5.0, ", "[1.0, 5.0, "),
        ("voc", "Annotations/*", "<xmin>3<", "<xmin>2<"),
        ("yolo", "labels/*", "0.343750000", "0.33"),
        ("csv", "boxes.csv", "2.00,5.00", "1.00,5.00"),
    ],
)
def test_of_an_edited_export_only_the_images_with_other_boxes_count(
    export, tmp_path, kind, files, old, new
):
    other = ScoredBoxes([[2, 5, 20, 11]], [0], [0.5])
    out = export(kind, {"a.png": MODEL_BOXES, "b.png": other, "empty.png": NO_BOXES})
    originals = {path: path.read_text() for path in out.glob(files)}
    given = out / ("" if "*" in files else files)
    for path in originals:
        saved_again(path)
    with pytest.raises(SpdlError, match=r"3 image.s., which nobody has corrected"):
        read_boxed_folder(tmp_path / "photos", given, CLASSES)

    for path, text in originals.items():
        write(path, text.replace(old, new))
    assert boxed_images(tmp_path / "photos", given) == (1, {"b.png"})


def test_yolo_labels_that_were_copied_alone_are_still_a_models(export, tmp_path):
    out = export("yolo", {"a.png": MODEL_BOXES, "b.png": MODEL_BOXES, "empty.png": NO_BOXES})
    copy = shutil.copytree(out / "labels", tmp_path / "copy")
    shutil.copy(out / "classes.txt", copy)
    write(copy / "b.txt", "1 0.500000 0.500000 0.500000 0.500000\n")
    assert boxed_images(tmp_path / "photos", copy) == (1, {"b.png"})


def test_a_box_that_was_deleted_from_a_copy_corrects_its_image(export, tmp_path):
    content = read_json(
        export("coco", dict.fromkeys(["a.png", "b.png"], MODEL_BOXES)) / "annotations.json"
    )
    del content["annotations"][0]
    copy = write(tmp_path / "copy.json", json.dumps(content))
    assert boxed_images(tmp_path / "photos", copy) == (1, {"a.png"})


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
