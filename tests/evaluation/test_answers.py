import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from spdl_d2 import SpdlError, evaluate, train
from spdl_d2.evaluation.answers import auroc, score_answers
from spdl_d2.runs.answers import read_answers
from spdl_d2.runs.folder import ModelFolder
from tests.export.conftest import STORED_RUN
from tests.export.scenes import BrightSpots, scene
from tests.helpers import TINY, write


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1))
def test_auroc_is_the_share_of_pairs_in_the_right_order(images):
    pairs = [50 + 50 * np.sign(a - b) for a, x in images for b, y in images if x and not y]
    expected = pytest.approx(np.mean(pairs)) if pairs else None
    assert auroc(*map(np.array, zip(*images, strict=True))) == expected


def test_an_unknown_class_counts_neither_way():
    scores = np.array([[0.9, 0.8], [0.2, 0.0], [0.6, 0.1], [0.0, 0.7]])
    tagged, unknown = np.array([[1, 0], [1, 0], [0, 0], [0, 0]], bool), np.zeros((4, 2), bool)
    unknown[[0, 3], 1] = True
    result = score_answers(scores, tagged, unknown, ["a", "b"], [0.5, 0.5])
    assert (result["AUROC"], result["caught"], result["missed"]) == (75, 1, 1)
    assert [x["false_alarms"] for x in result["classes"].values()] == [1, 0]
    assert [result["any"][key] for key in ("AUROC", "absent", "false_alarms")] == [50, 1, 1]


def test_eval_without_boxes_finds_the_tags_as_check_does(tmp_path, monkeypatch, spdl):
    monkeypatch.setattr("spdl_d2.api.evaluate.Predictor", lambda *_, **__: BrightSpots())
    monkeypatch.setattr(BrightSpots, "classes", ["spot", "cat"])
    monkeypatch.setattr(BrightSpots, "thresholds", [0.7, 0.7])
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    levels = {"Spot/a": 255, "Spot/b": 153, "clean/c": 204, "clean/d": 0, "moth/e": 0}
    for name, level in levels.items():
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene(0) // 255 * level).save(tmp_path / f"images/{name}.png")
    printed = spdl("eval", run, tmp_path / "images", "--negative-tags", "clean")
    assert printed.endswith("1 tags and missed 1, with 1 false alarms\nAUROC 83.3, on 5 images\n")
    spdl("report", run)
    section = (run / "report.html").read_text().split("Tagged, but missed")[1].split("<h2>")[0]
    shown = [re.findall(r'alt="(.*?)"', part) for part in section.split("Found, but not tagged")]
    assert shown == [["Spot/b.png"], ["clean/c.png"]]
    tags = write(tmp_path / "tags.csv", "image,tags\nSpot/b.png,spot\nclean/d.png,moth\n")
    result = evaluate(STORED_RUN, tmp_path / "images", tags=tags, min_score=0.5)
    assert (result["caught"], result["unmentioned"], result["unknown_classes"]) == (
        1,
        3,
        {"moth": 1},
    )
    with pytest.raises(SpdlError, match="no tags of this run's classes"):
        evaluate(STORED_RUN, tmp_path / "images", tags=write(tags, "image,tags\nmoth/e.png,moth\n"))


def test_val_without_boxes_is_read_before_training_and_scored_after(toy, toy_run, tmp_path, spdl):
    images, val = toy / "JPEGImages", tmp_path / "val"
    (val / "bird").mkdir(parents=True)
    Image.open(images / "000.jpg").save(val / "bird/new.png")
    with pytest.raises(SpdlError, match="--val needs tags"):
        train(images, tmp_path / "new", val=val / "bird", settings=TINY)
    assert not (tmp_path / "new").exists()
    shutil.copytree(images, val / "cat", ignore=shutil.ignore_patterns("*[02-9].jpg", "011.jpg"))
    run = shutil.copytree(toy_run, tmp_path / "run")
    printed = spdl("train", images, "--out", run, "--val", val, *TINY)
    assert "on 1 images\nLeft out: 1 that are training images too: 'cat/001.jpg'" in printed
    assert read_answers(ModelFolder(run)).summary["classes"]["bird"]["present"] == 1
