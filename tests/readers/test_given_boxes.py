import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2 import SpdlError, check
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.shapes import Shape, bounding_box
from spdl_d2.readers.ground_truth import read_boxed_folder
from tests.readers.layouts import ABC, coco, lay_out, notes_of, studio_task, tags_of, voc, yolo

TAGS = {"p/tags.csv": "image,tags\na.jpg,fox\nb.jpg,owl\nc.jpg,\n"}
BOX, XYWH = [10, 10, 30, 30], [10, 10, 20, 20]
PERCENT = {"x": 10, "y": 25, "width": 20, "height": 50}


def cvat(shape):
    return f'<annotations><image name="a.jpg">{shape}</image><image name="c.jpg"/></annotations>'


def studio(kind, value):
    return [studio_task("a.jpg", ("label", kind, value | {kind: ["fox"]})), studio_task("c.jpg")]


def labelme(kind, points):
    shape = {"label": "fox", "shape_type": kind, "points": points}
    return {"b/a.json": {"shapes": [shape]}, "b/c.json": {"shapes": []}}


def yolo_files(line):
    return {"b/labels/a.txt": line, "b/labels/c.txt": "", "b/classes.txt": "fox\nowl"}


# Each has a fox at BOX in a.jpg, lists c.jpg as empty, and does not mention b.jpg.
FORMS = {
    "coco": {"b/x.json": coco({"a.jpg": [("fox", XYWH)], "c.jpg": []})},
    "voc": {"b/a.xml": voc("Fox"), "b/c.xml": voc()},
    "voc with commas": {"b/a.xml": voc(("fox", ("11,0", 11.0, 30, 30))), "b/c.xml": voc()},
    "yolo": yolo_files(yolo(0)),
    "yolo with a score": yolo_files("0 .2 .5 .2 .5 .9"),
    "yolo polygon": yolo_files("0 .1 .25 .3 .5 .2 .75"),
    "cvat": {"b/annotations.xml": cvat('<box label="fox" xtl="10" ytl="10" xbr="30" ybr="30"/>')},
    "cvat polygon": {
        "b/annotations.xml": cvat('<tag label="night"/><polygon label="fox" points="10,10;30,30"/>')
    },
    "cvat ellipse": {
        "b/annotations.xml": cvat('<ellipse label="fox" cx="20" cy="20" rx="10" ry="10"/>')
    },
    "cvat mask": {
        "b/annotations.xml": cvat('<mask label="fox" left="10" top="10" width="20" height="20"/>')
    },
    "datumaro": {
        "b/annotations/default.json": {
            "categories": {"label": {"labels": [{"name": "owl"}, {"name": "fox"}]}},
            "items": [
                {"id": "a", "annotations": [{"type": "bbox", "label_id": 1, "bbox": XYWH}]},
                {"id": "c", "annotations": []},
            ],
        }
    },
    "label studio": {"b/x.json": studio("rectanglelabels", PERCENT)},
    "label studio turned": {
        "b/x.json": studio("rectanglelabels", PERCENT | {"x": 30, "rotation": 90})
    },
    "label studio polygon": {"b/x.json": studio("polygonlabels", {"points": [[10, 25], [30, 75]]})},
    "labelme": labelme("rectangle", [[30, 10], [10, 30]]),
    "labelme circle": labelme("circle", [[20, 20], [26, 28]]),
    "table": {"b/x.csv": "image,class,xmin,ymin,xmax,ymax\na.jpg,fox,10,10,30,30\nc.jpg,,,,,\n"},
    "open images": {
        "b/x.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,fox,.1,.3,.25,.75\nc,empty,,,,\n"
    },
}


def read(root, files, images=ABC, **arguments):
    lay_out(root, images, TAGS | files)
    return read_tagged_folder(root / "p", boxes=root / "b", **arguments)


def read_coco(root, objects, **arguments):
    return read(root, {"b/x.json": coco(objects, **arguments)})


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_boxes_for_training_and_for_scoring(tmp_path, form):
    folder = read(tmp_path, FORMS[form])
    boxed, unlisted, empty = (record.verified for record in folder.records)
    np.testing.assert_allclose(boxed.boxes, [BOX], atol=1e-4)
    assert (folder.classes, boxed.classes.tolist()) == (["fox", "owl"], [0])
    assert (boxed.verified.all(), boxed.ignore.any(), boxed.scores[0]) == (True, False, 1)
    lists_every_image = form.startswith(("cvat", "datumaro"))
    assert unlisted is None and (empty is None if lists_every_image else len(empty) == 0)
    held_out = read_boxed_folder(tmp_path / "p", tmp_path / "b", ["owl", "fox"])
    np.testing.assert_allclose(held_out.ground_truth[0].boxes, [BOX], atol=1e-4)
    assert held_out.ground_truth[0].classes.tolist() == held_out.records[0].tags == [1]
    assert all(record.verified is None for record in held_out.records)


def test_without_the_flag_no_box_reaches_a_record(tmp_path):
    lay_out(tmp_path, ABC, FORMS["coco"])
    folder = read_tagged_folder(tmp_path / "p", tmp_path / "b/x.json")
    assert all(record.verified is None for record in folder.training_set().records)
    assert f"To train on them, pass --boxes {tmp_path / 'b/x.json'}." in notes_of(folder)


def test_boxes_overrule_tags_and_tag_an_image_that_has_none(tmp_path):
    objects = {"a.jpg": [("elk", XYWH)], "b.jpg": ["empty"], "d.jpg": [("owl", XYWH)]}
    files = {"b/x.json": coco(objects | {"gone.jpg": ["empty"]}, ("elk", "owl", "empty"))}
    folder = read(tmp_path, files, ABC + " p/d.jpg")
    assert tags_of(folder) == {"a.jpg": ["elk"], "b.jpg": [], "c.jpg": [], "d.jpg": ["owl"]}
    assert "add a tag in 1 image(s): a.jpg 'elk'." in notes_of(folder)
    assert "has no box in 2 image(s): a.jpg 'fox'; b.jpg 'owl'." in notes_of(folder)
    assert "their boxes are not used: 'gone.jpg'" in notes_of(folder)


@pytest.mark.parametrize(
    "files",
    [
        {"b/x.json": coco({"a.jpg": [("fox", XYWH)], "b.jpg": [], "c.jpg": []})},
        FORMS["voc"] | {"b/b.xml": voc()},
        FORMS["yolo"] | {"b/labels/b.txt": ""},
    ],
    ids=["coco", "voc", "yolo"],
)
def test_an_image_that_nobody_has_boxed_yet_keeps_its_tags(tmp_path, files):
    folder = read(tmp_path, files)
    assert [record.verified is None for record in folder.records] == [False, True, False]
    assert folder.class_counts() == {"fox": 1, "owl": 1}
    assert "lists 1 tagged image(s) with no box" in notes_of(folder)


def test_one_file_can_hold_many_tags_and_few_boxes(tmp_path):
    objects = {"a.jpg": [("fox", XYWH)], "b.jpg": ["owl"], "c.jpg": ["empty"]}
    lay_out(tmp_path, ABC, {"t.json": coco(objects, ("empty", "fox", "owl"))})
    for tags in (None, tmp_path / "t.json"):
        folder = read_tagged_folder(tmp_path / "p", tags, boxes=tmp_path / "t.json")
        assert tags_of(folder) == {"a.jpg": ["fox"], "b.jpg": ["owl"], "c.jpg": []}
        assert [x.verified is not None for x in folder.records] == [True, False, True]


def test_a_few_yolo_files_among_the_images_make_no_backgrounds(tmp_path):
    files = {"labels/a.txt": yolo(0), "classes.txt": "fox"}
    lay_out(tmp_path, "images/a.jpg images/b.jpg", files)
    folder = read_tagged_folder(tmp_path / "images", boxes=tmp_path / "labels")
    assert (tags_of(folder), folder.unmentioned) == ({"a.jpg": ["fox"]}, 1)


@pytest.mark.parametrize(
    ("box", "expected", "note"),
    [
        ([30, 30, -20, -20], [BOX], "swapped corners are put in order, in 1 image(s): 'a.jpg'"),
        ([80, 10, 25, 20], [[80, 10, 100, 30]], "is cut at it, in 1 image(s): 'a.jpg'"),
        ([5, 5, 0, 9], [], "a box with no area is left out, in 1 image(s): 'a.jpg'"),
    ],
)
def test_a_mended_box_is_named(tmp_path, box, expected, note):
    folder = read_coco(tmp_path, {"a.jpg": [("fox", [0, 0, 5, 5]), ("fox", box)]})
    assert folder.records[0].verified.boxes[1:].tolist() == expected
    assert note in notes_of(folder)


@pytest.mark.parametrize(
    ("item", "size", "message"),
    [
        (("fox", [90, 10, 50, 20]), (0, 0), r"'a\.jpg' lies mostly outside"),
        (("fox", XYWH), (40, 100), r"'a\.jpg' is 40 x 100, but it is 100 x 40"),
        (("fox", [1, 2, "x", 4]), (0, 0), r"a box of 'a\.jpg' is not four numbers"),
        (("fox", [1, 2, 3]), (0, 0), r"a box of 'a\.jpg' is not four numbers"),
        ("fox", (0, 0), "has tags but no boxes"),
    ],
)
def test_boxes_that_cannot_be_right_are_refused(tmp_path, item, size, message):
    with pytest.raises(SpdlError, match=rf"x\.json.*{message}"):
        read_coco(tmp_path, {"a.jpg": [item]}, size=size)


def test_a_crowd_is_neither_object_nor_background(tmp_path):
    content = coco({"a.jpg": [("fox", XYWH), ("fox", [0, 0, 50, 40])]})
    content["annotations"][1]["iscrowd"] = 1
    assert read(tmp_path, {"b/x.json": content}).records[0].verified.ignore.tolist() == [
        False,
        True,
    ]


def test_class_ids_follow_the_run_then_the_users_file(tmp_path):
    table = "image,tags\na.jpg,Owl\nb.jpg,ant;fox\nc.jpg,empty\n"
    root = lay_out(tmp_path, ABC, {"p/tags.csv": table}) / "p"
    assert read_tagged_folder(root).classes == ["ant", "fox", "Owl"]
    lay_out(root, "", {"classes.txt": "owl\nelk\nfox\n"})
    assert read_tagged_folder(root).classes == ["Owl", "elk", "fox", "ant"]
    continued = read_tagged_folder(root, known_classes=["fox", "yak", "empty", "owl"])
    assert continued.classes == ["fox", "yak", "empty", "owl", "ant"]
    summary = check(root)
    assert (summary["classes"], summary["class_order"][1]) == (
        {"Owl": 1, "fox": 1, "ant": 1},
        "elk",
    )


def test_roboflows_heading_is_no_class(tmp_path):
    content = coco({"a.jpg": ["fox"]}, ("animals", "owl", "fox"))
    for category, above in zip(content["categories"], ["none", "animals", "animals"], strict=True):
        category["supercategory"] = above
    lay_out(tmp_path, "a.jpg", {"_annotations.coco.json": content})
    assert read_tagged_folder(tmp_path).classes == ["owl", "fox"]


def test_scoring_names_the_classes_and_images_that_it_leaves_out(tmp_path):
    objects = {"a.jpg": [("fox", XYWH), ("owl", XYWH), ("owl", XYWH)], "b.jpg": ["fox"]}
    lay_out(tmp_path, ABC, {"x.json": coco(objects)})
    held_out = read_boxed_folder(tmp_path / "p", tmp_path / "x.json", ["fox"])
    assert ([x.name for x in held_out.records], held_out.left_out) == (["a.jpg"], {"owl": 2})
    assert "so the image is left out, in 1 image(s): 'b.jpg'" in notes_of(held_out)
    with pytest.raises(
        SpdlError, match=r"no boxes of this run's classes: elk\. It has 'fox', 'owl'"
    ):
        read_boxed_folder(tmp_path / "p", tmp_path / "x.json", ["elk"])


@pytest.mark.parametrize(
    ("boxes", "warning"),
    [
        ([[0, 0, 99, 39]], "The boxes of 'fox' fill most of their image"),
        ([[10 * x, 0, 9, 9] for x in range(9)], "a crowd often gets one box"),
    ],
)
def test_check_warns_of_what_unused_boxes_show(tmp_path, boxes, warning):
    lay_out(tmp_path, "a.jpg", {"annotations.json": coco({"a.jpg": [("fox", x) for x in boxes]})})
    assert warning in " ".join(check(tmp_path)["warnings"])


@given(st.integers(1, 50), st.integers(1, 50), st.integers(0, 359))
def test_the_box_around_a_turned_shape_is_that_of_its_turned_points(width, height, degrees):
    def around(points, pivot):
        turned = (np.array(points) - pivot) * np.exp(1j * math.radians(degrees)) + pivot
        return [turned.real.min(), turned.imag.min(), turned.real.max(), turned.imag.max()]

    def box(form, *values):
        return bounding_box(Shape(form, values, rotation=degrees), 1, 1)

    corners, centre = [0, width, 1j * height, width + 1j * height], (width + 1j * height) / 2
    angles = np.linspace(0, 2 * math.pi, 2000)
    rim = width * np.cos(angles) + 1j * height * np.sin(angles)
    assert box("hinged", 0, 0, width, height) == pytest.approx(around(corners, 0), abs=1e-6)
    assert box("xyxy", 0, 0, width, height) == pytest.approx(around(corners, centre), abs=1e-6)
    assert box("ellipse", 0, 0, width, height) == pytest.approx(around(rim, 0), abs=1e-3)
