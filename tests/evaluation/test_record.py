import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from spdl_d2.evaluation.metrics import average_precisions, detection_scores
from spdl_d2.evaluation.outcomes import confusion_matrix, judge
from spdl_d2.evaluation.record import record_evaluation
from spdl_d2.structures.boxes import ScoredBoxes
from spdl_d2.structures.coco_boxes import coco_annotations, coco_header, coco_images
from spdl_d2.structures.records import ImageRecord
from tests.evaluation.test_metrics import truth
from tests.review.runs import BOTH, LEFT, RIGHT, boxes, write_run
from tests.strategies import box_arrays

CLASSES = ["bird", "cat", "dog"]
CORNER = [180, 80, 200, 100]


def test_a_loose_box_counts_at_iou_50_and_not_at_75():
    found, truths = [boxes(([0, 0, 100, 72], 0))], [truth([[0, 0, 100, 100]], [0])]
    assert average_precisions(found, truths, 0.7) == {0: 100}
    # IoU 0.72 passes five of COCO's ten thresholds.
    expected = {"mAP": 100, "AP75": 0, "COCO_AP": pytest.approx(50), "AP": {"bird": 100}}
    assert detection_scores(found, truths, CLASSES) == expected


def test_a_difficult_object_counts_neither_way_in_coco_ap():
    found = [boxes((RIGHT, 0, 0.9), (LEFT, 0, 0.8))]
    truths = [truth([LEFT, RIGHT, CORNER], [0, 0, 0], difficult=[1, 2])]
    assert detection_scores(found, truths, CLASSES)["COCO_AP"] == pytest.approx(100)


def test_coco_ap_is_what_pycocotools_gives_for_the_exported_files():
    random, true, found = np.random.default_rng(0), [], []
    for _ in range(10):
        corners, labels = random.integers(0, 80, (4, 2)), random.integers(3, size=4)
        true.append(ScoredBoxes(np.hstack([corners, corners + 40]), labels, np.ones(4)))
        noisy = np.tile(true[-1].boxes, (2, 1)) + random.integers(-7, 8, (8, 4))
        found.append(ScoredBoxes(noisy, np.tile(labels, 2), random.random(8)))
    records = [ImageRecord("", str(index), index, 130, 130, "") for index in range(10)]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = coco_header(CLASSES) | {
            "images": list(coco_images(records)),
            "annotations": list(coco_annotations(true)),
        }
        coco.createIndex()
        stock = COCOeval(coco, coco.loadRes(list(coco_annotations(found))), "bbox")
        stock.evaluate()
        stock.accumulate()
        stock.summarize()
    scores = detection_scores(found, [truth(x.boxes, x.classes) for x in true], CLASSES)
    assert 20 < scores["COCO_AP"] == pytest.approx(100 * stock.stats[0])
    assert scores["AP75"] == pytest.approx(100 * stock.stats[2], abs=1)  # All points, against 101.


@given(box_arrays(), box_arrays(), st.randoms(use_true_random=False))
def test_the_matrix_counts_every_object_and_detection_once(true, detected, random):
    true_labels, labels = ([random.randrange(2) for _ in x] for x in (true, detected))
    found = ScoredBoxes(detected, labels, np.ones(len(labels)))
    matrix = confusion_matrix([judge(found, truth(true, true_labels), [0.5, 0.5])], 2)
    assert matrix[:2].sum(axis=1).tolist() == [true_labels.count(0), true_labels.count(1)]
    assert matrix[:, :2].sum(axis=0).tolist() == [labels.count(0), labels.count(1)]


def record_example(run, name="val"):
    """On the first three images of `run`, which has `CLASSES`."""
    found = [
        boxes((LEFT, 0, 0.9), (LEFT, 0, 0.6), (RIGHT, 0, 0.8)),  # A hit, its copy, a cat.
        boxes((BOTH, 0, 0.7), (LEFT, 0, 0.4)),  # One box for two, and a hit that scores too low.
        boxes((CORNER, 2, 0.95), (RIGHT, 1, 0.9)),  # Background, and a hit.
    ]
    truths = [truth([LEFT, RIGHT], [0, 1]), truth([LEFT, RIGHT], [0, 0]), truth([RIGHT], [1])]
    classes = run.read("classes.json")["names"]
    return record_evaluation(run, name, run.records()[:3], found, truths, classes, [0.5] * 3)


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path, [boxes((LEFT, 0))] * 3, CLASSES)


def test_counts_causes_and_examples_of_a_worked_example(run):
    result = record_example(run)
    assert result["confusion_matrix"] == [[1, 0, 0, 2], [1, 1, 0, 0], [0, 0, 0, 0], [2, 0, 1, 0]]
    assert (result["precision"], result["recall"]) == (pytest.approx(100 / 3), 40)
    assert result["AP"] == {"bird": pytest.approx(100 * (1 + 2 / 5) / 3), "cat": 50}
    bird, dog = result["classes"]["bird"], result["classes"]["dog"]
    assert [bird[key] for key in ("objects", "hits", "false_alarms", "misses")] == [3, 1, 3, 2]
    assert list(bird["false_alarm_causes"].values()) == [1, 1, 1, 0, 0]
    assert (dog["AP"], dog["precision"], dog["recall"]) == (None, 0, None)
    assert result["classes_without_boxes"] == ["dog"] and result["training_images"] == 3

    record_example(run)  # It replaces the first.
    (stored,) = run.evaluations()
    assert stored["summary"] == result
    alarms = [(x["name"], x["cause"]) for x in stored["examples"]["false_alarms"]]
    assert alarms == [
        ("02.png", "background"),
        ("00.png", "wrong_class"),
        ("01.png", "several_objects"),
    ]
    assert {(x["name"], x["label"]) for x in stored["examples"]["misses"]} == {
        ("00.png", 1),
        ("01.png", 0),
    }


def test_the_f1_curve_and_the_error_in_counts_of_a_worked_example(run):
    result = record_example(run)
    curve = {point["threshold"]: point["F1"] for point in result["F1_curve"]}
    # Of 5 objects: 3 hits in 7 detections, 2 in 6, and 2 in 3.
    assert [curve[0.3], curve[0.5], curve[0.85]] == pytest.approx([600 / 12, 400 / 11, 400 / 8])
    assert result["F1"] == curve[0.5]
    # Birds: 3 for 1, and 1 for 2. Cats: 0 for 1. Dogs: 1 for 0.
    assert [x["count_error"] for x in result["classes"].values()] == pytest.approx(
        [1, 1 / 3, 1 / 3]
    )


def test_images_that_the_run_trained_on_are_left_out_and_named(run):
    records = [run.records()[0], ImageRecord("new.png", "new.png", 0, 200, 100, "digest")]
    found, truths = [boxes((LEFT, 0)), boxes()], [truth([LEFT], [0])] * 2
    result = record_evaluation(run, None, records, found, truths, CLASSES, [0.5] * 3)
    assert (result["images"], result["recall"], result["training_images"]) == (1, 0, 0)
    assert result["trained_on"] == ["00.png"] and not run.evaluations()


def test_a_run_folder_that_cannot_be_written_still_gets_its_result(run, caplog):
    (run.path / "evaluations").touch()  # Unlike permissions, this stops root too.
    assert record_example(run)["recall"] == 40
    assert "cannot be written" in caplog.text and run.evaluations() == []
