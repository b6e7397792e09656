from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from spdl_d2 import Predictor, ScoredBoxes, SpdlError, evaluate, train
from spdl_d2.evaluation.thresholds import fit_to_unseen, threshold_for_false_alarms
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.unseen import read_unseen
from spdl_d2.structures.boxes import NO_BOXES
from spdl_d2.structures.unseen import choose_unseen
from tests.helpers import TINY, read_json, record, write_toy_set


def distinct(records):
    return [replace(x, digest=f"{index:03}") for index, x in enumerate(records)]


def test_no_boxed_or_learnt_image_and_no_rare_class_is_held_out():
    boxed, rare = [record([0], verified=NO_BOXES)] * 8, [record([1])] * 4
    records = distinct(
        boxed + rare + [record([0])] * 8 + [record([], unknown=[0])] + [record()] * 6
    )
    assert choose_unseen(records, 2) == [12, 13, 21, 22]
    assert choose_unseen(records, 2, learnt={"012", "022"}) == [13, 14, 21, 23]


def test_copies_and_groups_are_held_out_together_or_not_at_all():
    records = [replace(record(), digest=digest) for digest in "aaaabbcde"]
    assert choose_unseen(records, 1) == [4, 5, 6]
    assert choose_unseen(distinct([record(group=x) for x in "aaaabb"]), 1) == [4, 5]


def fitted(threshold, tagged, negatives):
    records = [record([0])] * len(tagged) + [record()] * len(negatives)
    found = [ScoredBoxes([0, 0, 9, 9], [0], [x]) if x else NO_BOXES for x in tagged + negatives]
    return fit_to_unseen([threshold], records, range(len(records)), found)[0][0]


def test_a_threshold_parts_held_out_images_and_leaves_room_for_fainter_objects():
    assert 0.15 < fitted(0.5, [0.3, 0.35, 0.8], [0, 0, 0.05, 0.1, 0.15]) < 0.3
    assert 0.4 < fitted(0.2, [0.8, 0.9, 0.9], [0, 0.3, 0.3, 0.4, 0.4]) < 0.8
    assert fitted(0.45, [0.8, 0.9, 0.9], [0] * 5) == 0.15  # The geometric mean of 0.45 and 0.05.
    assert fitted(0.4, [0.1], [0] * 5) == 0.4


@pytest.mark.parametrize(("count", "share"), [(19, 0.05), (30, 0.1), (7, 0.5)])
def test_new_negatives_pass_no_more_often_than_asked(count, share):
    """Of uniform scores, the share 1 - t is above t."""
    draws = np.random.default_rng(0).random((2000, count))
    passed = 1 - np.mean([threshold_for_false_alarms(x, share) for x in draws])
    assert share - 1 / (count + 1) < passed < share + 0.005


def test_a_run_never_trains_on_the_negatives_that_set_its_thresholds(tmp_path, caplog):
    toy, random = write_toy_set(tmp_path / "toy"), np.random.default_rng(0)
    with (toy / "tags.csv").open("a") as tags:
        for index in range(15):
            noise = random.integers(110, 130, (72, 96, 3), dtype=np.uint8)
            Image.fromarray(noise).save(toy / f"JPEGImages/good{index}.png")
            tags.write(f"good{index}.png,\n")
    train(toy / "JPEGImages", out := tmp_path / "run", tags=toy / "tags.csv", settings=TINY)
    run = ModelFolder(out)
    names, scores = read_unseen(run)
    stages = [read_json(path) for path in (out / "pseudo_boxes").glob("*.json")]
    trained_on = {image["file_name"] for stage in stages for image in stage["images"]}
    assert any("good" in name for name in trained_on) and trained_on.isdisjoint(names)
    negatives = [toy / "JPEGImages" / name for name in names if "good" in name]
    found = Predictor(run, min_score=0)(negatives)
    assert len(scores) == 5
    assert scores == pytest.approx([max(x.scores.tolist(), default=0) for x in found], abs=0.01)
    result = evaluate(out, toy / "JPEGImages", tags=toy / "tags.csv", max_false_alarms=0.01)
    assert result["classes"]["cat"]["threshold"] == pytest.approx(max(*scores, 0.05))
    assert "can vouch for 16.7%" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_false_alarms": 0.1}, "at least 15 images that show none"),
        ({"max_false_alarms": 5}, "above 0 and below 1"),
        ({"max_false_alarms": 0.1, "min_score": 0.5}, "Give one"),
    ],
)
def test_a_share_of_false_alarms_that_cannot_be_kept_is_refused(toy_run, options, message):
    with pytest.raises(SpdlError, match=message):
        Predictor(toy_run, **options)
