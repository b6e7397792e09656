"""What earlier releases stored must keep opening. Never regenerate these files; add new ones.

Release 0.1 wrote `format1`. Release 0.2 wrote `release_0_2` from the same six photos: a run with a
given box, three corrections, a retrained model and a killed retraining, and an interrupted run.
Release 0.3 wrote `release_0_3`, likewise: with a correction, a draft, a verdict and a decided tag.
"""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from detectron2.engine import DefaultPredictor

import spdl_d2
from spdl_d2 import Predictor
from spdl_d2.config_files import default_config, flatten, read_config_values
from spdl_d2.inference.detector import load_detector
from spdl_d2.proposals.files import read_proposals
from spdl_d2.runs.correction_file import load_corrections
from spdl_d2.runs.corrections import read_corrections
from spdl_d2.runs.evidence import read_evidence
from spdl_d2.runs.format1_values import FORMAT_1_VALUES
from spdl_d2.runs.run import open_model
from tests.export.scenes import write_clip
from tests.helpers import FORMAT_1_TINY, ROOT, read_json, write

STORED, SECOND = ROOT / "tests/stored/format1", ROOT / "tests/stored/release_0_2"
THIRD = ROOT / "tests/stored/release_0_3"
PHOTOS = STORED / "interrupted/photos"


def assert_detects(found, expected):
    assert found.pred_classes.tolist()[:3] == expected["classes"]
    assert found.scores.tolist()[:3] == pytest.approx(expected["scores"], abs=0.02)
    np.testing.assert_allclose(found.pred_boxes.tensor[:3], expected["boxes"], atol=1)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_key_has_its_value_in_runs_of_format_1():
    stored = read_config_values(STORED / "run/config.yaml")
    keys = {key for key, _ in flatten(default_config()) if key.startswith("SPDL.")}
    assert keys - stored.keys() == FORMAT_1_VALUES.keys()


def test_the_models_of_every_release_detect_what_they_did():
    found = Predictor(STORED / "run", min_score=0)(STORED / "picture.png")
    assert_detects(found, read_json(STORED / "detections.json"))
    for release in (SECOND, THIRD):
        for number, expected in zip([0, None], read_json(release / "detections.json"), strict=True):
            found = Predictor(release / "run", model=number, min_score=0)(PHOTOS / "003.jpg")
            assert_detects(found, expected)


@pytest.mark.parametrize("run", [STORED / "run", SECOND / "run"])
def test_default_predictor_detects_as_it_did_with_the_changelogs_settings(run):
    cfg = default_config()
    cfg.merge_from_file(run / "config.yaml")
    cfg.MODEL.WEIGHTS = str(run / "model_final.pth")
    cfg.merge_from_list(["SPDL.EDGES.PASSES", 0, "SPDL.DENSE.PIECE_PENALTY", 0.0])
    cfg.SPDL.DENSE.CROWD_SCORE = 1.0
    cfg.INPUT.MIN_SIZE_TEST = 0  # As in `Predictor`, only the model resizes the image.
    photo = STORED / "picture.png"
    found = DefaultPredictor(cfg)(cv2.imread(str(photo)))["instances"]
    expected = Predictor(run, model=0, min_score=0)(photo)
    np.testing.assert_allclose(found.pred_boxes.tensor[:3], expected.pred_boxes.tensor[:3], atol=1)


def test_a_model_of_the_second_release_keeps_its_number_of_proposals():
    """More of them would move its boxes, by their votes, and add detections."""
    head = load_detector(SECOND / "run").model.head
    torch.nn.init.constant_(head.dense.classify.bias, 9)  # Every cell is sure of an object.
    maps = torch.zeros(1, head.regions.reduce.in_features, 20, 30)
    assert head(maps)[0].shape[1] == 200
    head.crowd_score = default_config().SPDL.DENSE.CROWD_SCORE
    assert head(maps)[0].shape[1] == 600


def test_a_run_of_the_first_release_labels_and_reports(tmp_path, spdl):
    spdl("label", STORED / "run", "--out", tmp_path)
    exported, stored = (
        read_json(x) for x in (tmp_path / "annotations.json", STORED / "run/labels.json")
    )
    expected = [item | {"segmentation": []} for item in stored["annotations"]]
    assert exported["annotations"] == expected != []
    spdl("report", STORED / "run", "--out", tmp_path)
    assert "Least certain" in (tmp_path / "report.html").read_text()


def test_a_corrected_run_opens_whole_and_reading_it_writes_nothing(tmp_path):
    run = shutil.copytree(SECOND / "run", tmp_path / "run")
    before = contents(run)
    rows = [(x["model"], x["finished"], x["current"]) for x in spdl_d2.list_models(run)]
    assert rows == [(0, True, False), (1, True, True), (2, False, False)]
    model = open_model(run)
    assert {name: len(x) for name, x in read_corrections(model).items()} == {
        "000.jpg": 1,
        "001.jpg": 0,
        "002.jpg": 1,
    }
    assert model.records()[4].verified.ignore.tolist() == [False, True]
    assert model.first.seeds().boxes[4].ignore.tolist() == [False, True]
    assert model.config().SPDL.CACHE_LIMIT_GB > 0
    assert spdl_d2.label(run, tmp_path / "labels", images=PHOTOS).images == 6
    spdl_d2.write_report(run, out=tmp_path, images=PHOTOS)
    assert contents(run) == before


def test_a_run_of_the_third_release_opens_whole_and_can_be_continued(tmp_path, spdl):
    run = shutil.copytree(THIRD / "run", tmp_path / "run")
    before, model = contents(run), open_model(run)
    said = load_corrections(model)
    kinds = said.images, said.drafts, said.verdicts, said.tags
    assert [list(x) for x in kinds] == [["000.jpg"], ["005.jpg"], ["002.jpg"], ["003.jpg"]]
    assert model.number == 1 and read_evidence(model).present[3].tolist() == [True, False]
    spdl_d2.label(run, tmp_path / "labels", format="csv", images=PHOTOS)
    assert (tmp_path / "labels/boxes.csv").read_text() == (THIRD / "labels.csv").read_text()
    spdl_d2.write_report(run, out=tmp_path, images=PHOTOS)
    spdl("train", PHOTOS, "--from", run, "--out", tmp_path / "next", "SPDL.ITERATIONS", 0)
    records = open_model(tmp_path / "next").records()
    assert [x.verified is not None for x in records] == [True, False, False, False, True, False]
    assert records[3].tags == [0] and len(records[2].verdicts.confirmed) == 1
    assert contents(run) == before


def test_a_retraining_that_was_killed_under_an_earlier_release_is_finished(tmp_path, spdl):
    run = shutil.copytree(SECOND / "run", tmp_path / "run")
    assert "Continuing at step 1 of round 1" in spdl("retrain", run, "--images", PHOTOS)
    assert open_model(run).number == 2
    assert len(Predictor(run, min_score=0)(PHOTOS / "003.jpg")) > 0


def test_a_format_1_proposal_file_opens():
    boxes = read_proposals(STORED / "proposals.pkl", [])["a"]
    assert boxes.tolist() == [[1, 2, 3, 4], [0, 0, 9, 9]]


def tags_with_declared_classes(path):
    """The photos' tags as COCO, with classes that the first release sorted or left out."""
    shown = [[3], [1], [3], [1, 3], [3], [1]]
    content = {
        "images": [{"id": x, "file_name": f"{x:03}.jpg"} for x in range(6)],
        "categories": [{"id": x, "name": y} for x, y in enumerate(["cat", "emu", "bird"], 1)],
        "annotations": [{"image_id": x, "category_id": y} for x in range(6) for y in shown[x]],
    }
    return write(path, json.dumps(content))


@pytest.mark.parametrize(
    ("stored", "flags", "place"),
    [
        (STORED / "interrupted/selfpaced", ["--tags", "coco.json"], "round 1"),
        (STORED / "interrupted/disc", ["--config", "disc_voc07"], "round 1, prediction net"),
        (SECOND / "interrupted", ["--boxes", SECOND / "boxes.json"], "round 1"),
        (THIRD / "interrupted", ["--boxes", SECOND / "boxes.json"], "round 1"),
    ],
)
def test_an_interrupted_run_is_finished_by_the_command_that_began_it(
    tmp_path, spdl, monkeypatch, stored, flags, place
):
    monkeypatch.chdir(tmp_path)
    tags_with_declared_classes(tmp_path / "coco.json")
    run = shutil.copytree(stored, tmp_path / "run")
    command = ["train", PHOTOS, "--out", run, *flags, *FORMAT_1_TINY]
    # The second is the default recipe's own value, which makes it no less of an override.
    for key, value in [("SOLVER.BASE_LR", 0.123), ("SPDL.INIT.MIN_STEPS", 200)]:
        with pytest.raises(SystemExit, match=f"differs in: {key}"):
            spdl(*command, key, value)
    other_method = "selfpaced" if "disc" in stored.name else "disc"
    with pytest.raises(SystemExit, match=r"differs in: MODEL\.META_ARCHITECTURE"):
        spdl(*command, "--config", other_method)
    first_stage = read_json(run / "results.json")["stages"][0]
    assert f"Continuing at step 2 of {place}." in spdl(*command)
    stages = read_json(run / "results.json")["stages"]
    assert [stage["name"] for stage in stages] == ["W0", "W1", "W2"]
    assert stages[0] | {"seconds": 0} == first_stage | {"seconds": 0}
    assert "is finished" in spdl(*command)
    predictor = Predictor(run, min_score=0)
    assert predictor.classes == ["bird", "cat"] and len(predictor(STORED / "picture.png")) > 0


def test_a_run_from_before_videos_were_read_is_finished_without_them(tmp_path, spdl):
    photos = shutil.copytree(PHOTOS, tmp_path / "photos")
    write_clip(photos / "clip.mp4")
    write(photos / "tags.csv", (PHOTOS / "tags.csv").read_text() + "clip.mp4,cat\n")
    run = shutil.copytree(THIRD / "interrupted", tmp_path / "run")
    spdl("train", photos, "--out", run, "--boxes", SECOND / "boxes.json", *FORMAT_1_TINY)
    assert len(open_model(run).records()) == 6
