"""From names to tags, with a stand-in for the model."""

import csv

import pytest
from PIL import Image

import spdl_d2
from spdl_d2 import SpdlError
from spdl_d2.readers.class_names import read_class_names
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions
from spdl_d2.review.tags import TagReview
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.inheriting import Inheritance
from spdl_d2.runs.run import Run
from tests.helpers import TINY, write

pytestmark = pytest.mark.usefixtures("by_colour")


def paint(root, files):
    """Each file has the colour that its name begins with."""
    for number, file in enumerate(files.split()):
        (path := root / f"{file}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (32 + number, 32), path.stem.rstrip("0123456789")).save(path)
    return root


def as_read(root, tags, **options):
    """By image, its tags and unknown classes, with a star for those that are a model's."""
    folder = read_tagged_folder(root, tags, TagOptions(**options))
    return {
        x.name.removesuffix(".png"): " ".join(
            folder.classes[label] + "?" * (label in x.unknown) + "*" * (label in x.model_labelled)
            for label in sorted([*x.tags, *x.unknown])
        )
        for x in folder.records
    }


def tagged(root, names="bird,cat", **options):
    spdl_d2.tag(root, names, out := root.parent / "out.csv", **options)
    return as_read(root, out)


def test_names_come_from_a_text_a_list_or_a_file(tmp_path):
    text = "\ufeff# Ours\r\nRed fox: a fox, at night\r\n\r\nowl\r\nempty: a bare forest\r\n"
    file = write(tmp_path / "names.txt", text)
    for names in (file, str(file), text.splitlines()[1:]):
        read = read_class_names(names, TagOptions())
        assert read.descriptions == {"Red fox": "a fox, at night", "owl": ""}
        assert read.negatives == {"empty": "a bare forest"}
    read = read_class_names(" red fox, empty,", TagOptions(keep_tags="empty"))
    assert list(read.descriptions) == ["red fox", "empty"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "names 0 classes"),
        ("red fox,Red_fox", "twice"),
        ("0: fox", "is no name"),
        ("missing.txt", "Cannot read missing.txt"),
    ],
)
def test_bad_names_are_refused(names, message):
    with pytest.raises(SpdlError, match=message):
        read_class_names(names, TagOptions())


def test_folders_that_are_no_names_are_no_tags(tmp_path):
    root = paint(tmp_path / "photos", "north/may/red north/june/blue south/may/grey val/red")
    found = tagged(root, "cat,bird", split="all")
    assert found == {
        "north/may/red": "bird*",
        "north/june/blue": "cat*",
        "south/may/grey": "",
        "val/red": "bird*",
    }
    assert spdl_d2.check(root, tags=tmp_path / "out.csv")["class_order"] == ["cat", "bird"]


def test_a_persons_folders_win_and_a_name_that_they_lack_is_the_models(tmp_path):
    root = paint(tmp_path / "photos", "Bird/blue empty/grey others/red")
    found = tagged(root, "bird,cat")
    assert (found["Bird/blue"], found["empty/grey"]) == ("Bird cat*", "")
    assert found["others/red"].endswith("*")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[1][:3] == ["Bird/blue.png", "model-labelled", "1"]
    assert rows[2] == ["empty/grey.png", "a person", "0", "0"]


def test_a_persons_tags_teach_a_name_that_the_model_does_not_know(tmp_path):
    root = paint(tmp_path / "photos", "red1 red2 red3 red4 grey1 grey2 grey3 grey4")
    rows = "".join(f"red{n}.png,xyz\ngrey{n}.png,\n" for n in (1, 2, 3))
    found = tagged(root, "xyz", tags=write(tmp_path / "own.csv", f"image,tags\n{rows}"))
    assert (found["red1"], found["red4"], found["grey4"]) == ("xyz", "xyz*", "")


def test_like_names_are_warned_of_until_they_are_described(tmp_path):
    root, out = paint(tmp_path / "photos", "red1 red2 red3 red4 red5"), tmp_path / "out.csv"
    warnings = spdl_d2.tag(root, "big bird,small bird", out)["warnings"]
    assert "cannot tell 'big bird' from 'small bird'" in warnings[0]
    summary = spdl_d2.tag(root, ["big: a red thing", "small: a blue thing"], out)
    assert summary["classes"] == {"big": 5} and "'small' in fewer than 5" in summary["warnings"][0]


def test_a_corrected_cell_is_a_persons_and_is_never_overwritten(tmp_path):
    root = paint(tmp_path / "photos", "red blue")
    text = "image;tagged_by;bird;cat\nred.png;model-labelled;0;0,3\nblue.png;model-labelled;1;0,6\n"
    for content in (text, text.replace(",", ".").replace(";", ",")):
        table = write(tmp_path / "t.csv", content)
        assert as_read(root, table) == {"red": "cat?*", "blue": "bird cat*"}
        with pytest.raises(SpdlError, match=r"t\.csv holds more than a model's tags"):
            spdl_d2.tag(root, "bird,cat", table)
        assert table.read_text() == content


def test_a_persons_file_wins_over_the_models_table(tmp_path):
    root = paint(tmp_path / "photos", "red1 red2 red3 red4")
    rows = "".join(f"red{n}.png,model-labelled,0.9,0.01\n" for n in (1, 2, 3, 4))
    model = write(tmp_path / "model.csv", f"image,tagged_by,bird,cat\n{rows}")
    own = write(tmp_path / "own.csv", "image,tags\nred1.png,cat\nred2.png,empty\nred3.png,bird\n")
    expected = {"red1": "cat", "red2": "", "red3": "bird", "red4": "bird*"}
    assert as_read(root, [own, model]) == expected
    assert as_read(root, [model, own], incomplete=True)["red1"] == "bird* cat"


def test_a_run_from_names_says_so_and_lets_a_person_decide(toy, tmp_path, spdl):
    photos, run = tmp_path / "photos", tmp_path / "run"
    photos.mkdir()
    for path in (toy / "JPEGImages").iterdir():
        (photos / path.name).write_bytes(path.read_bytes())
    steps = ["SPDL.ITERATIONS", "0", "SPDL.INIT.MIN_STEPS", "2"]
    said = spdl("train", photos, "--names", "bird,cat", "--out", run, *TINY, *steps)
    assert "12 image(s) are model-labelled" in said
    model = ModelFolder(run)
    assert [x.tags for x in model.records()[:4]] == [[0], [1], [0], [0, 1]]
    assert "tags of 12 images are model-labelled" in spdl_d2.write_report(run).read_text()
    audit = list(csv.DictReader((run / "tag_audit.csv").read_text().splitlines()))
    assert {row["source"] for row in audit} == {"model-labelled"}

    # The model is least sure of the images that show both.
    review = TagReview(Workspace(Run(run)))
    first = review.rows()[0]
    assert first["model_labelled"] and first["index"] % 4 == 3 and first["problem"] == "wrong"
    review.decide(first["index"], first["label"], "wrong", True)
    assert review.table().splitlines()[1 + first["index"]].split(",")[2 + first["label"]] == "0"

    spdl_d2.tag(photos, "bird,cat", tmp_path / "again.csv")
    again = read_tagged_folder(photos, tmp_path / "again.csv").training_set()
    record = Inheritance.of(model).added_to(again)[0].records[first["index"]]
    assert record.tags == list(record.model_labelled) == [1 - first["label"]]
