"""What earlier releases stored must keep opening. Never regenerate these files; add new ones."""

import shutil

import numpy as np
import pytest

from spdl_d2 import Predictor
from spdl_d2.proposals.files import read_proposals
from tests.helpers import ROOT, read_json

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
