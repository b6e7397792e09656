"""The files of classifiers, citizen science and frameworks, and rows that only seem to be tags."""

import csv
import io
import json

import pytest

from spdl_d2 import SpdlError, check
from tests.readers.layouts import ABC, FOX_OWL_NOTHING, lay_out, read_table, tags_of


def said(folder):
    """Each image's tags, and its unknown classes with a question mark."""
    return {
        x.name[0]: " ".join(
            [*(folder.classes[n] for n in x.tags), *(f"{folder.classes[n]}?" for n in x.unknown)]
        )
        for x in folder.records
    }


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg 0\nb.jpg 0 1\nc.jpg\n",
        "p/a.jpg 1 0\r\np/b.jpg 1 1\r\n\r\np/c.jpg 0 0",
        "a.jpg\t1,0\nb.jpg\t1,1\nc.jpg\t0,0\n",
        "a.jpg 1\nb.jpg 1 2\nc.jpg\n",
        "a.jpg fox\nb.jpg fox owl\nc.jpg\n",
    ],
)
def test_a_list_of_paths_and_labels(tmp_path, text):
    lay_out(tmp_path, "", {"labels.txt": "fox\nowl\n"})
    assert tags_of(read_table(tmp_path, text, "train_list.txt")) == FOX_OWL_NOTHING
    if "fox" not in text:
        assert check(tmp_path)["classes"] == {"fox": 2, "owl": 1}


def test_a_list_of_boxes_is_not_one_of_classes(tmp_path):
    with pytest.raises(SpdlError, match="If they are boxes"):
        read_table(tmp_path, "a.jpg 10,10,30,30,0\nb.jpg 5,5,20,20,1\n", "train.txt")


def test_fiftyones_labels_are_found_beside_its_folder(tmp_path):
    owl = {"label": 1, "bounding_box": [0.1, 0.25, 0.2, 0.5]}
    content = {"classes": ["fox", "owl"], "labels": {"a": 0, "b": [owl], "c": None}}
    lay_out(tmp_path, "data/a.jpg data/b.jpg data/c.jpg", {"labels.json": content})
    summary = check(tmp_path)
    assert (summary["classes"], summary["unmentioned"]) == ({"fox": 1, "owl": 1}, 1)
    assert check(tmp_path, boxes=tmp_path / "labels.json")["box_list"][0]["box"] == [10, 10, 30, 30]


@pytest.mark.parametrize(
    ("third", "score", "expected"),
    [
        ("2;;;;;;blank", 0.9, ""),
        ("2;;;;;;blank", 0.3, "fox?"),
        ("2;;;;;;animal", 0.9, "fox?"),
        ("2;mammalia;carnivora;;;;carnivorous mammal", 0.9, "fox?"),
        ("2;aves;;;;;bird", 0.9, "bird"),
        ("2" + ";no cv result" * 6, 0.9, "fox?"),
    ],
)
def test_speciesnet(tmp_path, third, score, expected):
    fox = {"filepath": "/x/p/a.jpg", "prediction": "1;mammalia;carnivora;canidae;vulpes;vulpes;fox"}
    other = {"filepath": "/x/p/c.jpg", "prediction": third, "prediction_score": score}
    content = {"predictions": [fox, {"filepath": "/x/p/b.jpg", "failures": ["DETECTOR"]}, other]}
    assert said(read_table(tmp_path, content, "t.json")) == {"a": "fox", "c": expected}


def test_zooniverse_volunteers_vote(tmp_path):
    votes = {"a.jpg": "FOX FOX FOX OWL", "b.jpg": "FOX OWL", "c.jpg": "NOTHINGHERE", "d.jpg": "OWL"}
    rows, text = [("classification_id", "annotations", "subject_data")], io.StringIO()
    for file, choices in votes.items():
        for choice in choices.split():
            answer = [{"task": "T0", "value": [{"choice": choice, "answers": {"HOWMANY": "1"}}]}]
            rows.append((len(rows), json.dumps(answer), json.dumps({"8": {"Filename": file}})))
    csv.writer(text).writerows(rows)
    folder = read_table(tmp_path, text.getvalue(), images=ABC + " p/d.jpg")
    assert said(folder) == {"a": "FOX", "b": "FOX? OWL?", "c": "", "d": "OWL"}


@pytest.mark.parametrize(
    ("text", "others"),
    [
        (
            "filename,class,order,genus,species,common_name\na.jpg,Mammalia,Carnivora,Vulpes,vulpes,"
            "fox\nb.jpg,,,,,Blank\nc.jpg" + ",No CV Result" * 5,
            ["", "fox?"],
        ),
        ("id,class,EncodedPixels\na,fox,5 3 105 3\nb,fox,\nc,fox,-1", ["", ""]),
        ("image,label,mask\na,fox,m/a.png\nb,fox,\nc,fox,NA", ["", ""]),
        ("image,label,mask\na,fox,m/a.png\nb,owl,\nc,,", ["owl", ""]),
        ("image,label,x1,y1,x2,y2\na,fox,1,1,9,9\nb,fox,0,0,0,0.0\nc,fox,,,,", ["", "fox"]),
        ("image,label,x1,y1,x2,y2\na,fox,0,0,0,0\nb,fox,0,0,0,0\nc,,0,0,0,0", ["fox", ""]),
        ("image,label,confidence\na,fox,0.9\nb,fox,0.2\nc,fox,0.01", ["fox?", ""]),
    ],
)
def test_what_a_row_really_says(tmp_path, text, others):
    assert list(said(read_table(tmp_path, text)).values()) == ["fox", *others]


def test_a_weak_detection_makes_no_negative(tmp_path):
    images = [
        {"file": f"{name}.jpg", "detections": [{"category": "1", "conf": x, "bbox": [0, 0, 1, 1]}]}
        for name, x in zip("abc", (0.9, 0.15, 0.01), strict=True)
    ]
    content = {"detection_categories": {"1": "animal"}, "images": images}
    assert said(read_table(tmp_path, content, "t.json")) == {"a": "animal", "b": "animal?", "c": ""}


@pytest.mark.parametrize(
    "rows",
    [
        "fox/1.jpg,fox\nowl/1.jpg,owl\nfox/2.jpg,fox\nfox/2.jpg,owl\n",
        "1.jpg,fox\n1.jpg,owl\n2.jpg,fox\n2.jpg,owl\n",
    ],
)
def test_a_second_class_is_not_taken_for_a_folder(tmp_path, rows):
    folder = read_table(
        tmp_path, f"image,label\n{rows}", images="p/fox/1.jpg p/fox/2.jpg p/owl/1.jpg"
    )
    expected = {"fox/1.jpg": ["fox"], "fox/2.jpg": ["fox", "owl"], "owl/1.jpg": ["owl"]}
    assert (tags_of(folder), folder.skipped) == (expected, [])


@pytest.mark.parametrize(
    "ends", [[" .5 .5 .9 .5"] * 3, [" .5 .5 .45 .4 .87"] * 3, [" .5 .5", " .5 .5 .45 .4", " -1 -1"]]
)
def test_key_points_of_two_numbers_do_not_pass_as_polygons(tmp_path, ends):
    files = {f"b/{name}.txt": "0 .5 .5 .2 .3" + end for name, end in zip("abc", ends, strict=True)}
    with pytest.raises(SpdlError, match="polygons, or boxes with key points"):
        check(lay_out(tmp_path, ABC, files) / "p", boxes=tmp_path / "b")
