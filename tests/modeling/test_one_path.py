"""Mining, testing, predicting and Detectron2's own predictor see an image alike."""

import numpy as np
import pytest
import torch
from detectron2.engine import DefaultPredictor
from PIL import Image

from spdl_d2.config_files import load_config
from spdl_d2.data.source import ImageSource
from spdl_d2.inference.detector import Detector
from spdl_d2.methods.scorer import Scorer
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes
from spdl_d2.structures.records import ImageRecord
from tests.helpers import TINY, tiny_model

GREY = np.random.default_rng(0).integers(256, size=(60, 90), dtype=np.uint8)
RGB = np.dstack([GREY] * 3)


def scorer_of(model, path):
    record = ImageRecord(str(path), path.name, 0, 90, 60, "")
    return Scorer.load(model, ImageSource(model.resize, None, None, 0), [record])


def test_mined_boxes_are_refined_as_detections_are(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    model = tiny_model("SPDL.EDGES.PASSES", 0, config="default").eval()
    scorer = scorer_of(model, tmp_path / "a.png")
    (plain,) = scorer.detect()
    model.refine_boxes = lambda image, found: found._replace(boxes=found.boxes / 2)
    (refined,) = scorer.refine_boxes([plain.with_fields(ignore=True)], [np.ones(len(plain), bool)])
    np.testing.assert_allclose(refined.boxes, scorer.detect()[0].boxes, atol=1e-3)
    np.testing.assert_allclose(refined.boxes, plain.boxes / 2, atol=1e-3)
    assert (
        len(refined)
        and refined.ignore.all()
        and not len(scorer.refine_boxes([NO_BOXES], [np.ones(0, bool)])[0])
    )


def test_a_deep_image_is_read_at_the_runs_white_level(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) * 4).save(tmp_path / "a.png")
    model = tiny_model("SPDL.WHITE_LEVEL", 1020.0, config="default").eval()
    detector = Detector(model, [], [1])
    expected = detector.detect_array(RGB).scores
    torch.testing.assert_close(detector.detect_file(tmp_path / "a.png").scores, expected)
    assert scorer_of(model, tmp_path / "a.png").detect()[0].scores == pytest.approx(expected, 1e-3)


def test_detectron2s_predictor_follows_the_settings_that_a_run_resolved(tmp_path):
    model = tiny_model("SPDL.PATCHES", 150, config="default").eval()
    torch.save({"model": model.state_dict()}, tmp_path / "model.pth")
    resolved = [x for pair in model.resolved_settings().items() for x in pair]
    cfg = load_config("default", [*TINY, "MODEL.ROI_HEADS.NUM_CLASSES", 2, *resolved]).clone()
    cfg.defrost()
    cfg.MODEL.WEIGHTS = str(tmp_path / "model.pth")
    theirs = ScoredBoxes.from_instances(DefaultPredictor(cfg)(RGB)["instances"])
    ours = ScoredBoxes.from_instances(Detector(model, [], [1]).detect_array(RGB))
    assert len(ours) and np.array_equal(theirs.boxes, ours.boxes)
