import pytest
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2 import SpdlError
from spdl_d2.review.comparison import as_ground_truth, choose_held_out, verdict
from spdl_d2.review.retraining import describe_result, latest_run, retrain_and_compare
from spdl_d2.runs.corrections import read_corrections, revision, save_correction
from spdl_d2.runs.folder import RunFolder
from tests.review.runs import LEFT, RIGHT, SIZE, boxes, write_run


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path, [boxes((LEFT, 0))] * 18)


def correct(run, indices):
    names = [f"{index:02}.png" for index in indices]
    for name in names:
        save_correction(run, name, SIZE, [{"box": RIGHT, "label": 0}], revision(None))
    return set(names)


def retrained(run, retrain, **options):
    new = retrain_and_compare(run, run.records(), retrain, lambda *_: None, **options)
    return new.read("retraining.json")


def test_the_models_are_compared_on_images_that_neither_was_given(run, retrain, tmp_path):
    names = correct(run, range(12))
    first = retrained(run, retrain)
    assert len(first["held_out"]) == 3 and retrain.taught == [names - set(first["held_out"])]
    assert describe_result(first)[0] == "Better: mAP 0.0 → 100.0"
    assert first["examples"][0]["new"] == [{"box": RIGHT, "label": 0}]

    later = correct(run, range(12, 16))
    second = retrained(run, retrain)
    assert second["held_out"][:3] == first["held_out"] and second["held_out"][3] in later
    assert (second["earlier"], second["verdict"]) == ("retrained/1", "unclear")

    assert retrained(run, retrain, hold_out=False)["verdict"] == "unmeasured"
    assert retrain.taught[-1] == names | later
    assert retrained(run, retrain)["held_out"] == []  # The last model has seen them all.
    assert latest_run(run).path == run.path / "retrained/4"
    moved = RunFolder(latest_run(run).path.rename(tmp_path / "moved"))
    assert read_corrections(moved).keys() == names | later


def test_a_failed_or_killed_retraining_is_never_the_latest(run, retrain):
    def fail(*_):
        raise SpdlError("The disk is full.")

    correct(run, [0])
    (run.path / "retrained/1").mkdir(parents=True)  # As a kill leaves it.
    with pytest.raises(SpdlError, match="disk is full"):
        retrained(run, fail)
    assert latest_run(run) is run and len(read_corrections(run)) == 1
    assert retrained(run, retrain)["earlier"] == "."
    assert latest_run(run).path.name == "2"


@given(st.lists(st.tuples(st.sets(st.integers(0, 3)), st.booleans()), max_size=30))
def test_holding_out_spares_seen_images_and_leaves_every_class_to_learn(images):
    corrections = {str(x): boxes(*((LEFT, y) for y in row[0])) for x, row in enumerate(images)}
    seen = {str(index) for index, (_, is_seen) in enumerate(images) if is_seen}
    held = choose_held_out(corrections, seen, [])
    assert len(set(held)) == len(held) <= len(images) / 4 and not seen & set(held)
    left = {x for name, found in corrections.items() if name not in held for x in found.classes}
    assert left == {label for labels, _ in images for label in labels}


def test_a_verdict_needs_a_change_on_enough_images():
    right, wrong = [boxes((LEFT, 0))], [boxes((RIGHT, 0))]
    truths = [as_ground_truth(right[0])]
    assert verdict(right * 4, wrong * 4, truths * 4) == "worse"
    assert verdict(wrong * 2, right * 2, truths * 2) == "unclear"
    assert verdict(wrong * 6, right + wrong * 5, truths * 6) == "unclear"
