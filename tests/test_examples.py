import runpy
import shutil
import sys

import pytest

from spdl_d2 import SelfPacedTrainer, SpdlError
from tests.helpers import ROOT, TINY, documented_code, read_json, toy_config


def test_from_tags_to_a_detector(toy, tmp_path, monkeypatch, capsys):
    places = [toy / "JPEGImages", toy / "JPEGImages", toy / "Annotations", tmp_path]
    monkeypatch.setattr(sys, "argv", ["", *map(str, places), *TINY, "SPDL.ITERATIONS", "1"])
    runpy.run_path(str(ROOT / "examples/tags_to_detector.py"))
    printed = capsys.readouterr().out
    assert "on 12 images" in printed and "mAP on the test images" in printed
    assert "detector.onnx detects bird, cat." in printed
    assert (tmp_path / "labels/data.yaml").is_file() and (tmp_path / "run/report.html").is_file()


def test_the_tutorials_images_have_their_tags_and_boxes(tmp_path):
    runpy.run_path(str(ROOT / "examples/tutorial_images.py"))["main"](tmp_path)
    assert len((tmp_path / "photos/tags.csv").read_text().splitlines()) == 1 + 80
    boxed = {row.split(",")[0] for row in (tmp_path / "true_boxes.csv").read_text().split()[1:]}
    assert boxed == {path.name for path in (tmp_path / "new_photos").iterdir()}


def test_a_trainer_with_its_own_augmentations_tests_as_its_last_stage_did(toy, tmp_path):
    names = {"cfg": toy_config(toy, tmp_path, "SPDL.ITERATIONS", 0, "DATALOADER.NUM_WORKERS", 0)}
    exec(documented_code("plugin.md", "Your own augmentations, mapper and hooks"), names)
    stage, tested = read_json(tmp_path / "results.json")["stages"][-1], names["results"]["bbox"]
    assert (tested["AP50"], tested["AP50-cat"]) == (stage["mAP"], stage["AP"]["cat"])


def test_the_default_predictor(toy, toy_run, tmp_path, monkeypatch):
    shutil.copytree(toy_run, tmp_path / "runs/mine")
    shutil.copy(toy / "JPEGImages/000.jpg", tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    exec(documented_code("plugin.md", "Detectron2's `DefaultPredictor`"), names := {})
    assert names["instances"].image_size == (72, 96) and len(names["instances"])


def test_a_new_protocol(toy, tmp_path):
    exec(documented_code("plugin.md", "A new protocol"), {})
    cfg = toy_config(toy, tmp_path, "SPDL.PROTOCOL", "confident", "SPDL.INIT.MIN_STEPS", 1)
    with pytest.raises(SpdlError, match="No image was selected"):  # One step gives no confidence.
        SelfPacedTrainer(cfg).train()
