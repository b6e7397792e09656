"""Present, absent or unknown; several files of tags; untagged images."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from spdl_d2.api.check import check, summary_text
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions
from spdl_d2.readers.ground_truth import scored_digests
from spdl_d2.structures.records import ImageRecord, TaggedSet
from spdl_d2.utils.files import value_digest
from tests.readers.layouts import ABC, coco, lay_out, read_table, tags_of, yolo


def states(folder):
    """For each image, + - or ? for each class."""
    classes = range(len(folder.classes))
    return " ".join(
        "".join("+" if x in record.tags else "?" if x in record.unknown else "-" for x in classes)
        for record in folder.records
    )


@pytest.mark.parametrize(
    ("rows", "plain", "incomplete"),
    [
        (("fox,owl", "1,?", "NA,1", "0,"), "+? ?+ --", "+? ?+ -?"),
        (("fox,owl", "1,-1", "0,1", "N/A,NaN"), "+? -+ ??", "+? -+ ??"),
        (("fox,owl", "0.9,0.5", "0.1,1", "0.4,0"), "+? -+ ?-", "+? -+ ?-"),
        (("fox,owl", "1,-1", "-1,1", "-1,-1"), "+- -+ --", "+- -+ --"),
        (("fox,owl", "x,", ",x", ","), "+- -+ --", "+? ?+ ??"),
        (("fox,owl", "1,", ",1", "-1,"), "+- -+ ?-", "+? ?+ ??"),
        (("fox,owl,No Finding", "1,,0", ",1,", ",,1"), "+- -+ --", "+? ?+ --"),
        (("tags", "fox", "owl", ""), "+- -+ --", "+? ?+ ??"),
        (("tags", "fox", "owl", "empty"), "+- -+ --", "+? ?+ --"),
        (("tags", "fox;?", "owl", "NA"), "+? -+ ??", "+? ?+ ??"),
        (("tags", "fox", "owl;fox?", "not sure"), "+- ?+ ??", "+? ?+ ??"),
        (("label,confidence", "fox,1", "owl,1", "fox,0"), "+- -+ --", "+? ?+ -?"),
    ],
    ids=str,
)
def test_present_absent_or_unknown(tmp_path, rows, plain, incomplete):
    names = ("image", "a.jpg", "b.jpg", "c.jpg")
    text = "".join(f"{name},{row}\n" for name, row in zip(names, rows, strict=True))
    assert states(read_table(tmp_path, text)) == plain
    assert states(read_table(tmp_path, text, incomplete=True)) == incomplete


def test_boxes_leave_nothing_unknown(tmp_path):
    boxes = coco({"a.jpg": [("fox", [1, 1, 9, 9])]})
    lay_out(tmp_path, ABC, {"t.csv": "image,tags\na.jpg,?\nb.jpg,owl\n", "b.json": boxes})
    options = TagOptions(incomplete=True)
    folder = read_tagged_folder(
        tmp_path / "p", tmp_path / "t.csv", options, boxes=tmp_path / "b.json"
    )
    assert states(folder) == "+- ?+"


def test_the_digest_changes_only_where_something_is_unknown():
    record = ImageRecord("/a.jpg", "a.jpg", "a", 1, 1, "d", [0])
    stored = value_digest([["fox", "owl"], [("a", "d", [0])]])
    assert TaggedSet(["fox", "owl"], [record]).digest() == stored
    assert TaggedSet(["fox", "owl"], [replace(record, unknown=(1,))]).digest() != stored


def test_every_file_of_tags_is_read(tmp_path):
    files = {
        "1.csv": "image,fox,owl\na.jpg,1,?\nb.jpg,?,?\n",
        "2.json": coco({"a.jpg": ["owl"], "c.jpg": []}),
        "3.csv": "image,fox\nb.jpg,0\n",
    }
    lay_out(tmp_path, ABC, files)
    assert states(read_tagged_folder(tmp_path / "p", [tmp_path / x for x in files])) == "++ -? --"


def test_of_several_files_of_boxes_the_last_counts_for_an_image(tmp_path):
    files = {
        "1.json": coco({"a.jpg": [("fox", [1, 1, 9, 9])], "b.jpg": [("owl", [1, 1, 9, 9])]}),
        "2.json": coco({"a.jpg": [("fox", [2, 2, 9, 9])]}),
    }
    lay_out(tmp_path, ABC, files)
    assert check(tmp_path / "p", boxes=[tmp_path / x for x in files])["box_list"] == [
        {"image": "a.jpg", "class": "fox", "box": [2, 2, 11, 11], "ignore": False},
        {"image": "b.jpg", "class": "owl", "box": [1, 1, 10, 10], "ignore": False},
    ]


def test_untagged_images_get_names_of_their_own_and_copies_are_passed_over(tmp_path):
    lay_out(tmp_path, "p/fox/1.jpg p/owl/1.jpg fox/1.jpg fox/1.png", {"fox/bad.jpg": b"no"})
    shutil.copy(tmp_path / "p/owl/1.jpg", tmp_path / "fox/copy.jpg")
    folder = read_tagged_folder(tmp_path / "p", untagged=tmp_path / "fox")
    assert list(tags_of(folder)) == ["fox/1.jpg", "owl/1.jpg", "fox-2/1.jpg", "fox-2/1.png"]
    assert len({record.image_id for record in folder.records}) == 4
    assert states(folder) == "+- -+ ?? ??"
    assert [item["file"] for item in folder.skipped] == [str(tmp_path / "fox/bad.jpg")]


def test_an_untagged_folder_among_the_images_is_neither_a_class_nor_background(tmp_path):
    lay_out(tmp_path, "p/fox/1.jpg p/owl/1.jpg p/new/1.jpg")
    folder = read_tagged_folder(tmp_path / "p", untagged=tmp_path / "p/new")
    assert (states(folder), folder.records[-1].name) == ("+- -+ ??", "new/1.jpg")
    files = {"y/a.txt": yolo(0), "y/b.txt": yolo(1), "y/classes.txt": "fox\nowl"}
    lay_out(tmp_path, "y/a.jpg y/b.jpg y/new/c.jpg", files)
    folder = read_tagged_folder(tmp_path / "y", tmp_path / "y", untagged=tmp_path / "y/new")
    assert states(folder) == "+- -+ ??"


def test_the_images_own_folder_as_untagged_adds_the_unmentioned_of_the_split(tmp_path):
    tags = {"train/tags.csv": "image,tags\na.jpg,fox\nb.jpg,owl\n"}
    lay_out(tmp_path, "train/a.jpg train/b.jpg train/c.jpg test/d.jpg", tags)
    summary = check(tmp_path, untagged=tmp_path)
    assert [summary[x] for x in ("images", "untagged", "negatives", "unmentioned")] == [3, 1, 0, 0]
    assert json.loads(json.dumps(summary))["unknown"] == {"fox": 1, "owl": 1}
    assert "and 1 are untagged" in summary_text(summary)


@pytest.mark.parametrize("root", ["p", "."])
def test_validation_images_are_not_trained_on(tmp_path, root):
    lay_out(
        tmp_path, "p/fox/1.jpg p/owl/2.jpg pool/a.jpg pool/b.jpg pool/kept/c.jpg pool/test/d.jpg"
    )
    lay_out(tmp_path / "elsewhere", "", {"x.json": coco({"b.jpg": [("fox", [1, 1, 9, 9])]})})

    def untagged(**arguments):
        pool = tmp_path / "pool"
        folder = read_tagged_folder(tmp_path / root, untagged=pool, **arguments)
        assert folder.classes == ["fox", "owl"]
        return "".join(Path(x.name).stem for x in folder.records[2:])

    assert untagged() == "abc"
    assert untagged(val=tmp_path / "pool/kept") == "ab"
    assert untagged(scored=scored_digests(tmp_path / "pool", tmp_path / "elsewhere/x.json")) == "ac"


def test_a_folder_of_validation_images_is_no_class(tmp_path):
    lay_out(tmp_path, "fox/1.jpg owl/2.jpg kept/3.jpg")
    assert read_tagged_folder(tmp_path, val=tmp_path / "kept").classes == ["fox", "owl"]
