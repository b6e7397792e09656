import numpy as np
import pytest
import torch

from spdl_d2.inference.detector import Detector
from spdl_d2.modeling.two_stage import regions
from spdl_d2.modeling.two_stage.head import TwoStageHead
from tests.helpers import tiny_model

NOISE = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("configured", "objects", "limit"),
    [(100, 5, 100), (100, 150, 450), (500, 150, 500), (7, 150, 7)],
)
def test_the_limit_follows_the_data_unless_it_was_lowered(configured, objects, limit):
    model = tiny_model("TEST.DETECTIONS_PER_IMAGE", configured, config="default")
    model.make_room_for(1000)  # Only the last call counts, so a resumed run has the same limit.
    model.make_room_for(objects)
    assert model.resolved_settings()["TEST.DETECTIONS_PER_IMAGE"] == limit


@pytest.mark.parametrize(("threshold", "warnings"), [(0.0, 1), (0.99, 0)])
def test_reaching_the_limit_is_said_once_and_only_if_objects_may_be_lost(
    caplog, threshold, warnings
):
    model = tiny_model("TEST.DETECTIONS_PER_IMAGE", 3, config="default").eval()
    detector = Detector(model, ["bird", "cat"], [threshold] * 2)
    for _ in range(2):
        assert len(detector.detect_array(NOISE, name="flock.jpg")) == 3
    assert caplog.text.count("flock.jpg reached the limit of 3 objects") == warnings


def test_only_the_first_crowded_images_are_named(caplog):
    model = tiny_model("TEST.DETECTIONS_PER_IMAGE", 3, config="default").eval()
    detector = Detector(model, ["bird", "cat"], [0, 0])
    for number in range(12):
        detector.detect_array(NOISE, name=f"{number}.jpg")
    assert len(caplog.records) == 10 and "are not named" in caplog.records[-1].message


@torch.no_grad()
def test_a_crowd_gets_more_proposals_and_its_neighbour_in_the_batch_does_not(monkeypatch):
    head = TwoStageHead(4, 1, channels=8, region_channels=2, region_width=8, num_proposals=10)
    head.dense.classify_linearly.weight[0, 0] = 1
    maps = torch.rand(2, 4, 8, 8)
    maps[0, 0, :5, :5] = maps[1, 0, 0, :3] = 100  # 25 and 3 cells look like objects.
    scores, boxes, _ = head(maps)
    assert (scores[..., 0] > 0).sum(1).tolist() == [30, 10]
    torch.testing.assert_close(head(maps[1:])[1], boxes[1:, :10])
    monkeypatch.setattr(regions, "_BOXES_AT_ONCE", 7)
    torch.testing.assert_close(head(maps)[0], scores)
