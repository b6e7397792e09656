import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2.evaluation.metrics import average_precisions
from spdl_d2.readers.ground_truth import GroundTruth
from spdl_d2.review.comparison import Answer, Scores, chances_of_better
from spdl_d2.review.cross_validation import split_into_folds
from spdl_d2.review.models import verdict
from spdl_d2.review.scores import correction_table
from spdl_d2.review.time_left import TimeLeft
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes
from spdl_d2.structures.records import ImageRecord
from tests.review.runs import LEFT, RIGHT, boxes


def test_an_accepted_box_does_not_favour_the_model_that_drew_it():
    drawn = boxes((LEFT, 0))
    answer = Answer.of(boxes(([21, 20, 60, 60], 0), (RIGHT, 0)), offered=drawn)
    assert answer.changed.boxes.tolist() == [RIGHT]
    drawer = boxes((LEFT, 0, 0.9), (RIGHT, 0, 0.5))
    other = boxes(([20, 20, 60, 38], 0, 0.9), (RIGHT, 0, 0.5))  # At IoU 0.45 with the accepted box.
    assert [Scores([x], [answer]).mean() for x in (drawn, drawer, other)] == [0, 100, 100]
    assert [answer.accepted_found(x) for x in (other, boxes((RIGHT, 0)))] == [1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_weighing_the_images_is_the_same_as_repeating_them(seed):
    random = np.random.default_rng(seed)
    truths = [boxes((LEFT, random.integers(2)), (RIGHT, random.integers(2))) for _ in range(6)]
    detections = [
        ScoredBoxes(x.boxes + random.uniform(-9, 9, (2, 4)), x.classes, random.random(2))
        for x in truths
    ]
    weights, no = random.multinomial(6, [1 / 6] * 6), np.zeros(2, bool)
    drawn = np.repeat(range(6), weights)
    true = [GroundTruth(truths[x].boxes, truths[x].classes, no, no) for x in drawn]
    loose, tight = (
        average_precisions([detections[x] for x in drawn], true, y) for y in (0.5, 0.75)
    )
    scores = Scores(detections, [Answer(x, NO_BOXES) for x in truths])
    assert scores.by_class(weights) == pytest.approx({x: (loose[x] + tight[x]) / 2 for x in loose})


def test_the_verdict_follows_how_many_images_agree():
    right, wrong = [boxes((LEFT, 0))], [boxes((RIGHT, 0))]
    answers = [Answer(right[0], NO_BOXES)] * 6

    def judged(earlier, new, accepted_found=20):
        before, after = Scores(earlier, answers), Scores(new, answers)
        first = {"mAP": before.mean(), "chance_of_better": chances_of_better(before, after, 6)[0]}
        last = {"mAP": after.mean(), "accepted_found": accepted_found}
        return verdict({"accepted": 20, "models": [last]}, first | {"accepted_found": 20})

    assert judged(wrong * 6, right * 6) == "better"
    assert judged(wrong * 6, right * 6, accepted_found=12) == "mixed"
    assert judged(wrong * 6, right + wrong * 5) == "probably better"
    assert judged(right * 6, right * 6) == "same"
    assert judged(right * 6, right * 2 + wrong * 4) == "worse"


def test_a_class_is_called_worse_only_on_enough_boxes_that_agree():
    right, wrong = boxes((LEFT, 0), (RIGHT, 1)), boxes((RIGHT, 0), (RIGHT, 1))
    answers = [Answer(right, NO_BOXES)] * 6
    assert chances_of_better(Scores([right] * 6, answers), Scores([wrong] * 6, answers), 6) == (
        0,
        [0, 0.5],
    )
    earlier = {"number": 0, "mAP": 50, "AP": [50] * 4, "chance_of_better": 0.3}
    earlier["class_chances"] = [0, 0, 0.3, 0]
    comparison = {"classes": range(4), "objects": [7, 30, 30, 30], "class_images": [5, 1, 5, 5]}
    comparison["models"] = [earlier, earlier | {"number": 1, "mAP": 40, "AP": [40] * 4}]
    gains = [tuple(x["gains"][0].values()) for x in correction_table(comparison, "abcd")["rows"]]
    few, unclear = ("too few boxes to tell", "unclear"), ("-10", "unclear")
    assert gains == [unclear, few, few, unclear, ("-10", "worse")]


def test_the_time_left_is_not_misled_by_preparation_or_one_long_pause():
    now, estimates = 0, {}
    time_left = TimeLeft(lambda: now)
    time_left.report(0)
    for step in range(1, 81):  # Of 100, at a second each.
        now += {1: 60, 2: 40}.get(step, 1)
        time_left.report(step / 100)
        estimates[100 - step] = time_left.seconds()
    told = {true: x for true, x in estimates.items() if x is not None}
    assert len(told) > 70 and all(0.75 * true <= x <= true for true, x in told.items())
    now += 30
    assert time_left.seconds() is None


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30))
def test_every_image_is_in_one_fold_and_each_class_is_spread(tags):
    records = [ImageRecord("", str(x), x, 1, 1, "", [tag]) for x, tag in enumerate(tags)]
    folds = split_into_folds(records)
    assert sorted(x.image_id for fold in folds for x in fold) == list(range(len(tags)))
    for tag in tags:
        counts = [sum(x.tags == [tag] for x in fold) for fold in folds]
        assert max(counts) - min(counts) <= 1
