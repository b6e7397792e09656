import numpy as np
import pytest

from spdl_d2.engine.mask_labels import mask_labels
from spdl_d2.masks.prompts import Answer
from spdl_d2.structures.boxes import ScoredBoxes, iou_xyxy
from spdl_d2.structures.records import ImageRecord


@pytest.mark.parametrize(
    ("verified", "seed_box", "boxed_classes", "quality", "moves"),
    [
        (False, [0, 0, 9, 9], [1], 0.9, True),
        (True, [0, 0, 9, 9], [], 0.9, False),
        (False, [30, 30, 130, 130], [], 0.9, False),
        (False, [0, 0, 9, 9], [0], 0.9, False),
        (False, [0, 0, 9, 9], [], 0.5, False),
    ],
)
def test_when_a_label_is_tightened(verified, seed_box, boxed_classes, quality, moves):
    record = ImageRecord("a.jpg", "a.jpg", "a", 160, 160, "")
    labels = ScoredBoxes([30, 30, 130, 130], 0, 0.8, verified=verified)
    tight = np.array([40, 40, 120, 120])
    fit = iou_xyxy(labels.boxes, tight[None])[0, 0]
    answer = Answer(
        np.pad(np.ones((8, 8), np.float32), 4, constant_values=-1), tight / 160, quality, fit
    )
    masked = mask_labels(record, labels, [answer], ScoredBoxes(seed_box, 0, 1), boxed_classes)
    assert masked.boxes[0].tolist() == (tight if moves else labels.boxes[0]).tolist()
    assert masked.masks[0]["size"] == [160, 160]
