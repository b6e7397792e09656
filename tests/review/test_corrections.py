import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from spdl_d2 import SpdlError
from spdl_d2.runs.corrections import (
    StaleCorrection,
    check_box_list,
    corrected_labels,
    read_corrections,
    revision,
    save_correction,
    verified_names,
)
from spdl_d2.runs.folder import RunFolder
from tests.review.runs import LEFT, RIGHT, SIZE, boxes, write_run

CAT = [{"box": [1.5, 2.0, 30.25, 40.0], "label": 1}]
UNCORRECTED = revision(None)


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path, [boxes((LEFT, 0))] * 8 + [boxes((RIGHT, 1), verified=True)])


def test_corrections_take_the_place_of_the_models_boxes(run):
    save_correction(run, "00.png", SIZE, CAT, UNCORRECTED)
    save_correction(run, "01.png", SIZE, [], UNCORRECTED)
    corrected, empty, untouched = corrected_labels(run)[:3]
    assert corrected.boxes.tolist() == [CAT[0]["box"]] and corrected.classes.tolist() == [1]
    assert corrected.verified.all() and not len(empty)
    assert untouched.boxes.tolist() == [LEFT] and not untouched.verified.any()
    assert verified_names(run) == {"00.png", "01.png", "08.png"}
    save_correction(run, "00.png", SIZE, None, revision(CAT))
    assert list(read_corrections(run)) == ["01.png"]


def test_a_format_1_file_opens(run):
    (run.path / "corrections.json").write_text(
        '{"format": 1, "classes": ["bird", "cat"], "images": {"00.png": {"width": 200, '
        '"height": 100, "boxes": [{"box": [12.5, 40, 200, 90], "label": 1}]}}}'
    )
    found = read_corrections(run)["00.png"]
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[12.5, 40, 200, 90]], [1])


def test_a_stale_change_is_refused_and_a_repeated_one_is_not(run):
    for _ in range(2):
        save_correction(run, "00.png", SIZE, CAT, UNCORRECTED)
    with pytest.raises(StaleCorrection):
        save_correction(run, "00.png", SIZE, [], UNCORRECTED)
    assert len(read_corrections(run)["00.png"]) == 1


def test_saves_at_the_same_time_lose_nothing(run):
    names = [f"{index:02}.png" for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: save_correction(run, name, SIZE, CAT, UNCORRECTED), names))
    assert sorted(read_corrections(run)) == names


def test_a_retrained_model_shares_its_runs_corrections(run, tmp_path):
    shutil.copytree(run.path, tmp_path / "copy")
    (run.path / "retrained").mkdir()
    inner = RunFolder((tmp_path / "copy").rename(run.path / "retrained/1"))
    save_correction(run, "00.png", SIZE, CAT, UNCORRECTED)
    save_correction(inner, "01.png", SIZE, CAT, UNCORRECTED)
    assert list(read_corrections(run)) == list(read_corrections(inner)) == ["00.png", "01.png"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 1, "classes": ["cat", "bird"], "images": {}}', "another run"),
        ('{"format": 1, "classes": ["bird", "cat"], "images": {"00.png": 3}}', "damaged"),
        ('{"format": 99}', "newer release"),
        ('{"format": 1, "cla', "not valid JSON"),
    ],
)
def test_a_file_that_cannot_be_read_is_never_overwritten(run, content, message):
    (run.path / "corrections.json").write_text(content)
    with pytest.raises(SpdlError, match=message):
        save_correction(run, "00.png", SIZE, CAT, UNCORRECTED)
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
