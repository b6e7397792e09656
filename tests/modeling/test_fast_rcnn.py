import math

import cv2
import numpy as np
import pytest
import torch
from detectron2.engine import DefaultPredictor
from detectron2.modeling.matcher import Matcher
from detectron2.structures import Boxes, Instances, pairwise_iou
from hypothesis import given
from torch.nn import functional as F

from spdl_d2 import Predictor, ScoredBoxes
from spdl_d2.modeling.box_ops import PaddedTargets, pad_rows
from spdl_d2.modeling.fast_rcnn.model import fast_rcnn_loss
from spdl_d2.modeling.fast_rcnn.sampling import RoiSampler
from spdl_d2.modeling.postprocessing import Postprocessing
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.structures.boxes import iou_xyxy
from tests.helpers import ROOT, tiny_model
from tests.strategies import box_arrays


def instances(boxes, ignore=None):
    boxes = torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    found = Instances((120, 120), gt_boxes=Boxes(boxes), gt_classes=torch.arange(len(boxes)))
    found.gt_ignore = torch.tensor(ignore or [False] * len(boxes), dtype=torch.bool)
    return found


def padded(*images):
    return PaddedTargets.from_instances(images, torch.device("cpu"))


def test_the_losses_by_hand():
    logits = torch.tensor([[1.0, 2, 1], [1, 1, 2], [9, 1, 1]]).log()  # 1/2 for each real RoI.
    deltas = torch.zeros(3, 2, 4)
    deltas[0, 1] = torch.tensor([0.5, 2, 0, 0])  # Smooth L1: 0.125 and 1.5.
    deltas[0, 0] = deltas[1:] = 7  # Another class, the background and padding do not count.
    labels, is_real = torch.tensor([1, 2, 1]), torch.tensor([True, True, False])
    losses = fast_rcnn_loss(logits, deltas, labels, torch.zeros(3, 4), is_real, 1.0)
    assert [x.item() for x in losses] == pytest.approx([math.log(2), 1.625 / 2])


@given(box_arrays(min_size=1), box_arrays(), box_arrays())
def test_a_batch_is_labelled_as_detectron2s_matcher_labels_each_image(rois, first, second):
    rois, images = torch.tensor(rois).float(), [instances(first), instances(second)]
    sampler = RoiSampler(64, 0.25, 0.5, 0.0, 1.0, background=9)
    labels, _ = sampler.label(rois.expand(2, -1, -1), padded(*images))
    for own, image in zip(labels, images, strict=True):
        matches, is_object = Matcher([0.5], [0, 1])(pairwise_iou(image.gt_boxes, Boxes(rois)))
        assert own.tolist() == torch.where(is_object == 1, matches, 9).tolist()


def test_fast_rcnns_sampling_and_boxes_to_ignore():
    torch.manual_seed(0)
    corners = torch.rand(3000, 2) * 80
    boxes = torch.cat([corners, corners + 20 + 20 * torch.rand(3000, 2)], 1)
    image = instances([[10, 10, 40, 40], [70, 70, 100, 100]], [False, True])
    targets, proposals = padded(image, image[:0], image[:0]), pad_rows([boxes, boxes, boxes[:5]])
    paper = RoiSampler(64, 0.25, 0.5, 0.1, 1.0, background=2)
    rois, is_real = paper.sample(proposals, targets)
    assert is_real.sum(1).tolist() == [64, 64, 5]
    assert paper.label(rois, targets)[0].tolist() == [[0] * 16 + [2] * 48, [2] * 64, [2] * 64]
    overlaps = pairwise_iou(Boxes(rois[0]), image.gt_boxes)[:, 0]
    assert overlaps[:16].min() >= 0.5 > overlaps[16:].max() and overlaps.min() >= 0.1
    rois, is_real = RoiSampler(3000, 0.25, 0.5, 0.0, 9.0, background=2).sample(proposals, targets)
    assert pairwise_iou(Boxes(rois[0, is_real[0]]), image.gt_boxes)[:, 1].max() <= 0.3


@torch.no_grad()
def test_an_images_scores_do_not_depend_on_the_shapes_in_its_batch():
    head, boxes = tiny_model().head, torch.tensor([[[0.0, 5, 56, 40], [20, 10, 30, 42]]])
    wide, tall = {"tokens": torch.randn(64, 3, 4)}, {"tokens": torch.randn(64, 6, 2)}
    together = head(head.prepare_padded([tall, wide]), boxes.expand(2, -1, -1))
    alone = head(head.prepare({"tokens": wide["tokens"][None]}), boxes)
    torch.testing.assert_close([x[1:] for x in together], list(alone))


def test_nms_and_voting_by_hand():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 14, 10], [50, 50, 60, 60]])[:, None]
    scores = torch.tensor([[0.6, 0], [0.2, 0.5], [0.01, 0]])
    found = Postprocessing(min_score=0.05, nms_iou=0.4, limit=9, vote_iou=0.6)(scores, boxes)
    assert found.classes.tolist() == [0, 1]
    np.testing.assert_allclose(found.boxes, [[0, 0, 11, 10], [0, 0, 14, 10]], atol=1e-5)


@torch.no_grad()
def test_flipped_rescoring_is_aligned_on_a_padded_input():
    model, pixels = tiny_model().eval(), 255 * torch.rand(3, 42, 45)
    boxes = Boxes(torch.tensor([[4.0, 4, 24, 30]]))

    def scores(image):
        proposals = Instances(image.shape[1:], proposal_boxes=boxes)
        return model([{"image": image, "proposals": proposals}])[0]["instances"].scores

    torch.testing.assert_close(scores(pixels), scores(F.pad(pixels, (0, 11))))


def test_detectron2s_default_predictor_agrees_with_ours():
    stored = ROOT / "tests/stored/format1"
    cfg = ModelFolder(stored / "run").config()
    cfg.MODEL.WEIGHTS, cfg.SPDL.BACKBONE.WEIGHTS = str(stored / "run/model_final.pth"), ""
    image = cv2.imread(str(stored / "picture.png"))
    theirs = DefaultPredictor(cfg)(image)["instances"]
    ours = Predictor(stored / "run", min_score=0)(image)
    assert theirs.image_size == ours.image_size
    theirs, best = ScoredBoxes.from_instances(theirs), ScoredBoxes.from_instances(ours)[:1]
    assert iou_xyxy(best.boxes, theirs.boxes[theirs.classes == best.classes]).max() > 0.6
