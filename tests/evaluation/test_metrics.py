import numpy as np
import pytest
from detectron2.data import MetadataCatalog
from detectron2.evaluation import PascalVOCDetectionEvaluator

from spdl_d2 import ScoredBoxes
from spdl_d2.datasets.registered import load_ground_truth, load_tagged_set
from spdl_d2.evaluation.datasets import score_dataset
from spdl_d2.evaluation.metrics import average_precisions, corloc, precision, proposal_recall
from spdl_d2.evaluation.thresholds import fit_to_boxes, thresholds_from_tags
from spdl_d2.readers.ground_truth import GroundTruth
from spdl_d2.structures.boxes import NO_BOXES
from tests.helpers import register_toy

A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 90, 50]


def truth(boxes, classes, difficult=(), crowd=()):
    rows = np.arange(len(boxes))
    flags = np.isin(rows, [*difficult, *crowd]), np.isin(rows, crowd)
    return GroundTruth(np.array(boxes, float).reshape(-1, 4), np.array(classes, int), *flags)


def test_nothing_to_score_against_is_none():
    found, nothing = [ScoredBoxes([A], [0], [1])], [truth([], [])]
    assert corloc(found, nothing) is precision(found, nothing) is None
    assert average_precisions(found, nothing) == {}
    assert average_precisions([NO_BOXES], [truth([A], [0])]) == {0: 0}


def test_corloc_averages_classes_and_precision_averages_boxes():
    half = [0, 0, 10, 5]
    found = [ScoredBoxes([half, A], [0, 1], [1, 1]), ScoredBoxes([A], [0], [1])]
    truths = [truth([A, B], [0, 1]), truth([B, A], [0, 0])]
    assert corloc(found, truths) == 50
    assert precision(found, truths) == pytest.approx(200 / 3)
    assert proposal_recall([x.boxes for x in found], truths) == 50


def test_ap_by_hand():
    # A hit, its duplicate, a box in a crowd, a hit; the third object is missed.
    found = ScoredBoxes([A, A, [45, 5, 50, 10], B], [0] * 4, [0.9, 0.8, 0.7, 0.6])
    truths = [truth([A, B, C], [0] * 3, crowd=[2]), truth([A, B], [0, 0], difficult=[1])]
    assert average_precisions([found, NO_BOXES], truths) == pytest.approx(
        {0: 100 * (1 + 2 / 3) / 3}
    )


@pytest.mark.parametrize("year", [2007, 2012])
def test_we_agree_with_detectron2s_evaluator(toy, tmp_path, year):
    name, random = register_toy(toy), np.random.default_rng(0)
    MetadataCatalog.get(name).__dict__["year"] = year
    images = load_tagged_set((name,))
    truths = load_ground_truth([name], images.records, images.classes)
    scores = iter(random.permutation(1000) / 1000)
    found = [
        ScoredBoxes.join(
            [
                ScoredBoxes(
                    x.boxes + random.integers(-11, 12, 4),
                    x.classes,
                    [next(scores) for _ in x.boxes],
                )
                for _ in range(3)
            ]
        )
        for x in truths
    ]
    stock = PascalVOCDetectionEvaluator(name)
    stock.reset()
    stock.process(
        [vars(x) for x in images.records], [{"instances": x.to_instances(72, 96)} for x in found]
    )
    expected = stock.evaluate()["bbox"]["AP50"]
    assert 10 < expected < 90
    assert score_dataset(name, images, found, tmp_path)["mAP"] == pytest.approx(expected)
    if year == 2012:
        assert np.mean([*average_precisions(found, truths).values()]) == pytest.approx(expected)


def test_thresholds_separate_tagged_from_untagged_images():
    peaks = np.array([[0.99, 0.22, 0.95], [0.9, 0.31, 0.9], [0.01, 0.02, 0.72]])
    tagged, unknown = np.array([[True] * 3] * 2 + [[False] * 3]), np.zeros((3, 3), bool)
    assert thresholds_from_tags(peaks, tagged, unknown) == [0.5, 0.2, 0.75]
    assert thresholds_from_tags(peaks, tagged, ~tagged) == [0.5, 0.2, 0.5]
    # Tags that the other images half predict: 0.425 of their median score, which is 0.9.
    assert thresholds_from_tags(peaks, tagged, ~tagged, np.full((3, 3), 0.5)) == [0.4, 0.2, 0.4]


def test_given_boxes_move_a_threshold_only_as_far_as_they_must():
    corners = [[20 * x, 0, 20 * x + 10, 10] for x in range(10)] * 3
    given = ScoredBoxes(corners[:-1], np.repeat([0, 1, 2], 10)[:-1], np.ones(29))
    found = ScoredBoxes(corners, np.repeat([0, 1, 2], 10), np.repeat([0.32, 0.9, 0.32], 10))
    assert fit_to_boxes([0.5] * 3, [found], [given]) == [0.3, 0.5, 0.5]
