"""What earlier releases stored must keep opening. Never regenerate these files; add new ones."""

import shutil

import numpy as np
import pytest

from spdl_d2 import Predictor
from spdl_d2.proposals.files import read_proposals
from tests.helpers import ROOT, TINY, read_json

STORED = ROOT / "tests/stored/format1"


def test_a_format_1_run_detects_what_it_did():
    found = Predictor(STORED / "run", min_score=0)(STORED / "picture.png")[:3]
    expected = read_json(STORED / "detections.json")
    assert found.pred_classes.tolist() == expected["classes"]
    assert found.scores.tolist() == pytest.approx(expected["scores"], abs=0.02)
    np.testing.assert_allclose(found.pred_boxes.tensor, expected["boxes"], atol=1)


def test_a_format_1_run_labels_and_reports(tmp_path, spdl):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    spdl("label", run, "--out", tmp_path)
    exported, stored = read_json(tmp_path / "annotations.json"), read_json(run / "labels.json")
    expected = [item | {"segmentation": []} for item in stored["annotations"]]
    assert exported["annotations"] == expected != []
    spdl("report", run)
    assert "Least certain" in (run / "report.html").read_text()


def test_a_format_1_proposal_file_opens():
    boxes = read_proposals(STORED / "proposals.pkl", [])["a"]
    assert boxes.tolist() == [[1, 2, 3, 4], [0, 0, 9, 9]]


@pytest.mark.parametrize(
    ("name", "flags", "place"),
    [
        ("selfpaced", [], "step 2 of round 1"),
        ("disc", ["--config", "disc_voc07"], "step 2 of round 1, prediction net"),
    ],
)
def test_an_interrupted_format_1_run_is_finished_by_the_command_that_began_it(
    tmp_path, spdl, name, flags, place
):
    run = shutil.copytree(STORED / "interrupted" / name, tmp_path / "run")
    command = ["train", STORED / "interrupted/photos", "--out", run, *flags, *TINY]
    with pytest.raises(SystemExit, match=r"differs in: SOLVER\.BASE_LR"):
        spdl(*command, "SOLVER.BASE_LR", 0.123)
    first_stage = read_json(run / "results.json")["stages"][0]
    assert f"Continuing at {place}." in spdl(*command)
    stages = read_json(run / "results.json")["stages"]
    assert [stage["name"] for stage in stages] == ["W0", "W1", "W2"] and stages[0] == first_stage
    assert "is finished" in spdl(*command)
    assert len(Predictor(run, min_score=0)(STORED / "picture.png")) > 0
