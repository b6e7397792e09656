import json

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from spdl_d2.masks.geometry import encode_mask, mask_box
from spdl_d2.masks.segmenter import Segmenter, plan_windows
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes


def disc(shape, x, y, radius):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (columns + 0.5 - x) ** 2 + (rows + 0.5 - y) ** 2 < radius**2


def iou(rle, expected):
    mask = coco_mask.decode(rle).astype(bool)
    return (mask & expected).sum() / (mask | expected).sum()


def test_a_masks_box_spans_its_pieces_but_not_specks():
    logits = np.full((20, 40), -1, np.float32)
    assert mask_box(logits).tolist() == [0, 0, 0, 0]
    logits[5:10, 4:12] = logits[12:15, 16:20] = logits[19, 39] = 1
    assert mask_box(logits) == pytest.approx([0.1, 0.25, 0.5, 0.75])


@pytest.mark.parametrize("seed", range(5))
def test_an_encoded_mask_is_the_whole_upsampled_map_cut_to_the_box(seed):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(8, 8)).astype(np.float32)
    x1, y1, x2, y2 = box = np.append(random.integers(0, 40, 2), random.integers(60, 90, 2))
    expected = np.zeros((90, 150), bool)
    expected[y1:y2, x1:x2] = cv2.resize(logits, (150, 90))[y1:y2, x1:x2] > 0
    assert iou(encode_mask(logits, np.array([0, 0, 150, 90]), box, 150, 90), expected) > 0.98


def test_every_box_is_served_once_by_a_window_that_holds_it():
    random = np.random.default_rng(0)
    starts = random.uniform(0, 0.9, (200, 2))
    boxes = np.hstack([starts, starts + random.uniform(0, 0.1, (200, 2))])
    plan = list(plan_windows(boxes, 4))
    assert len(plan) == 5
    assert sorted(np.concatenate([rows for _, rows in plan])) == list(range(200))
    for window, rows in plan:
        assert (boxes[rows, :2] > window[:2] - 1e-3).all()
        assert (boxes[rows, 2:] < window[2:] + 1e-3).all()


def test_large_and_small_boxes_get_full_size_masks_from_a_reduced_image(colour_sam):
    large, small = disc((1200, 1600), 500, 600, 300), disc((1200, 1600), 1400, 200, 20)
    rgb = np.zeros((1200, 1600, 3), np.uint8)
    rgb[large | small] = 200
    found = ScoredBoxes(
        [[200, 300, 800, 900], [1380, 180, 1420, 220]], [0, 1], [1, 0.5], verified=[True, False]
    )
    masked = Segmenter(colour_sam).add_masks(rgb[::2, ::2], found, 1600, 1200)
    assert iou(masked.masks[0], large) > 0.95
    assert iou(masked.masks[1], small) > 0.85
    assert masked.boxes.tolist() == found.boxes.tolist()
    assert masked.verified.tolist() == [True, False]
    assert json.loads(json.dumps(masked.masks[0]))["size"] == [1200, 1600]
    unzoomed = Segmenter(colour_sam, max_zooms=0).add_masks(rgb[::2, ::2], found, 1600, 1200)
    assert iou(unzoomed.masks[1], small) < iou(masked.masks[1], small)


def test_a_box_in_which_sam_sees_nothing_is_its_own_mask(colour_sam):
    found = ScoredBoxes([[10, 20, 30, 50], [60, 70, 60, 70]], [0, 0], [1, 1])
    masked = Segmenter(colour_sam).add_masks(np.zeros((70, 60, 3), np.uint8), found, 60, 70)
    assert coco_mask.toBbox(list(masked.masks)).tolist() == [[10, 20, 20, 30], [59, 69, 1, 1]]


def test_an_image_without_boxes_costs_nothing(colour_sam):
    masked = Segmenter(colour_sam).add_masks(np.zeros((9, 9, 3), np.uint8), NO_BOXES, 9, 9)
    assert (len(masked), colour_sam.embedded) == (0, 0)
