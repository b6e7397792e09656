import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from spdl_d2 import SpdlError, label
from spdl_d2.runs.correction_file import (
    TagDecision,
    Verdict,
    Work,
    changing_corrections,
    check_box_list,
    load_corrections,
)
from spdl_d2.runs.corrections import (
    class_names,
    corrected_images,
    corrected_labels,
    read_corrections,
    verified_names,
)
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.renaming import add_class, remove_class, rename_class
from spdl_d2.runs.run import Run
from tests.review.runs import LEFT, RIGHT, SIZE, boxes, correct, items, write_run

CAT = [1.5, 2.0, 30.25, 40.0], 1


@pytest.fixture
def run(tmp_path):
    labels = [boxes((LEFT, 0), (RIGHT, 0))] * 8 + [boxes((RIGHT, 1), verified=True)]
    return write_run(tmp_path, labels)


def rows(found):
    return sorted(zip(found.boxes.tolist(), found.classes.tolist(), strict=True))


def test_corrections_take_the_place_of_the_models_boxes_and_drafts_do_not(run):
    correct(run, "00.png", CAT)
    correct(run, "01.png")
    with changing_corrections(run) as said:
        said.set_work("02.png", SIZE, Work(draft=items(CAT)))
    corrected, empty, drafted = corrected_labels(run)[:3]
    assert rows(corrected) == [CAT] and corrected.verified.all() and not len(empty)
    assert rows(drafted) == [(LEFT, 0), (RIGHT, 0)] and not drafted.verified.any()
    assert verified_names(run) == {"00.png", "01.png", "08.png"}
    assert [x.verified is None for x in corrected_images(run).records[:3]] == [False, False, True]


def test_a_verdict_on_a_box_or_a_tag_does_not_verify_its_image(run):
    add_class(Run(run.path), "fox")
    with changing_corrections(run) as said:
        said.verdicts = {"00.png": [Verdict(LEFT, 0, None)], "01.png": [Verdict(LEFT, 0, 2)]}
        said.tags = {
            "02.png": [TagDecision(0, "wrong", True, instead=1)],
            "03.png": [TagDecision(0, "wrong", False), TagDecision(1, "missing", True)],
        }
    expected = [[(RIGHT, 0)], [(LEFT, 2), (RIGHT, 0)], [(LEFT, 1), (RIGHT, 1)]]
    assert list(map(rows, corrected_labels(run)[:3])) == expected
    records = corrected_images(run).records[:4]
    known = [(x.tags, x.unknown, x.verified) for x in records]
    assert known == [([0], (2,), None), ([0, 2], (), None), ([1], (2,), None), ([0, 1], (2,), None)]
    assert verified_names(run) == {"08.png"}


def test_an_added_tag_is_exported_with_a_box_or_else_its_image_is_named_and_left_out(tmp_path):
    seen = {"scores": {0: 0.9, 1: 0.4}, "top_boxes": {0: LEFT, 1: RIGHT}}
    run = write_run(tmp_path, [boxes((LEFT, 0))] * 3, stored={1: seen})
    with changing_corrections(run) as said:
        said.tags = {name: [TagDecision(1, "missing", True)] for name in ("01.png", "02.png")}
        said.tags["00.png"] = [TagDecision(0, "wrong", True, instead=1)]
    result = label(run.path, tmp_path / "out")
    stored = json.loads((tmp_path / "out/annotations.json").read_text())
    names = {x["id"]: x["name"] for x in stored["categories"]}
    found = [(names[x["category_id"]], x["bbox"][0]) for x in stored["annotations"]]
    assert found == [("cat", LEFT[0]), ("bird", LEFT[0]), ("cat", RIGHT[0])]
    assert len(stored["images"]) == 2 and [x["file"] for x in result.skipped] == ["02.png"]


def test_two_classes_can_swap_names_and_a_models_own_files_keep_their_meaning(run):
    for index, name in ((0, "spare"), (1, "bird"), (0, "cat")):
        rename_class(Run(run.path), index, name)
    said = load_corrections(run)
    assert said.classes == run.classes() == ["cat", "bird"]
    assert [said.label_of(name) for name in ("bird", "cat")] == [1, 0]
    assert [said.label_of(name, run) for name in ("bird", "cat")] == [0, 1]


def test_a_class_that_no_model_has_learnt_is_removed_with_its_boxes(run):
    whole = Run(run.path)
    for name in ("fxo", "owl"):
        add_class(whole, name)
    correct(run, "00.png", (LEFT, 2), (RIGHT, 3))
    with changing_corrections(run) as said:
        said.verdicts["01.png"] = [Verdict(LEFT, 0, 2), Verdict(RIGHT, 0, 3)]
    remove_class(whole, "fxo")
    assert class_names(run) == ["bird", "cat", "owl"]
    assert list(map(rows, corrected_labels(run)[:2])) == [[(RIGHT, 2)], [(LEFT, 0), (RIGHT, 2)]]
    with pytest.raises(ValueError, match="has learnt"):
        remove_class(whole, "cat")


def test_a_format_1_file_opens_and_keeps_what_others_added(run):
    file = run.path / "corrections.json"
    file.write_text(
        '{"format": 1, "classes": ["bird", "cat"], "by": "me", "images": {"00.png": {"width": 200, '
        '"height": 100, "note": "dim", "boxes": [{"box": [12.5, 40, 200, 90], "label": 1}]}}}'
    )
    correct(run, "01.png", CAT)
    assert rows(read_corrections(run)["00.png"]) == [([12.5, 40, 200, 90], 1)]
    stored = json.loads(file.read_text())
    assert (stored["by"], stored["images"]["00.png"]["note"]) == ("me", "dim")


def test_saves_at_the_same_time_lose_nothing(run):
    names = [f"{index:02}.png" for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: correct(run, name, CAT), names))
    assert sorted(read_corrections(run)) == names


def test_a_runs_models_share_its_corrections_and_its_names(run, tmp_path):
    shutil.copytree(run.path, tmp_path / "copy")
    (run.path / "retrained").mkdir()
    inner, whole = ModelFolder((tmp_path / "copy").rename(run.path / "retrained/1")), Run(run.path)
    whole.finish_retraining(inner, {})
    correct(inner, "01.png", CAT)
    assert list(read_corrections(run)) == ["01.png"]

    rename_class(whole, 0, " red  kite ")
    add_class(whole, "fox")
    assert run.classes() == inner.classes() == ["red kite", "cat"]
    assert inner.results()["stages"][0]["selected_classes"] == ["red kite", "cat"]
    for name in ("CAT", "", "none"):
        with pytest.raises(ValueError):
            add_class(whole, name)
    rename_class(whole, 0, "bird")
    assert class_names(inner) == ["bird", "cat", "fox"] and run.classes() == ["bird", "cat"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 1, "classes": ["cat", "bird"], "images": {}}', "another run"),
        ('{"format": 1, "classes": ["bird", "cat"], "images": {"00.png": 3}}', "damaged"),
        ('{"format": 2, "classes": ["bird", "cat"], "images": {}, "tags": {"a": [7]}}', "damaged"),
        ('{"format": 99}', "newer release"),
        ('{"format": 1, "cla', "not valid JSON"),
    ],
)
def test_a_file_that_cannot_be_read_is_never_overwritten(run, content, message):
    (run.path / "corrections.json").write_text(content)
    with pytest.raises(SpdlError, match=message):
        correct(run, "00.png", CAT)
    assert (run.path / "corrections.json").read_text() == content


@pytest.mark.parametrize(
    "item",
    [
        {"box": [0, 0, 201, 10], "label": 0},
        {"box": [5, 5, 5.001, 10], "label": 0},
        {"box": [0, 0, float("nan"), 10], "label": 0},
        {"box": [0, 0, "9", 10], "label": 0},
        {"box": [0, 0, 9], "label": 0},
        {"box": LEFT, "label": 2},
        {"box": LEFT, "label": -1},
        "box",
    ],
)
def test_what_is_no_box_of_the_image_is_refused(item):
    with pytest.raises(ValueError):
        check_box_list([item], *SIZE, 2)
