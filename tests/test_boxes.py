import numpy as np
import pytest
from hypothesis import given

from spdl_d2.structures.boxes import (
    NO_BOXES,
    ScoredBoxes,
    drop_nested,
    flip_xyxy,
    inside_xyxy,
    iou_xyxy,
    vote_xyxy,
)
from spdl_d2.structures.packing import pack, unpack
from tests.strategies import box_arrays


def pixels(box):
    x1, y1, x2, y2 = box.astype(int)
    return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}


@given(box_arrays(), box_arrays())
def test_overlaps_equal_counted_pixels(a, b):
    for i, j in np.ndindex(len(a), len(b)):
        first, second = pixels(a[i]), pixels(b[j])
        assert iou_xyxy(a, b)[i, j] == pytest.approx(len(first & second) / len(first | second))
        assert inside_xyxy(a, b)[i, j] == pytest.approx(len(first & second) / len(first))


@given(box_arrays())
def test_mirroring_mirrors_the_pixels(boxes):
    for box, mirrored in zip(boxes, flip_xyxy(boxes, 40), strict=True):
        assert pixels(mirrored) == {(39 - x, y) for x, y in pixels(box)}


def test_voting_averages_close_boxes_and_leaves_a_lone_one():
    voters = np.array([[0, 0, 10, 10], [0, 0, 14, 10], [50, 50, 60, 60.0]])
    voted = vote_xyxy(
        np.array([[0, 0, 10, 10], [20, 20, 30, 30.0]]), voters, np.array([3, 1, 9]), 0.5
    )
    assert voted.tolist() == [[0, 0, 11, 10], [20, 20, 30, 30]]


def test_a_part_or_group_of_a_better_box_is_dropped():
    ranked = np.array([[10, 10, 20, 20], [11, 11, 14, 14], [0, 0, 30, 30], [40, 0, 50, 9]])
    assert drop_nested(ranked).tolist() == [True, False, False, True]


@given(box_arrays())
def test_packing_keeps_each_images_boxes(boxes):
    found = ScoredBoxes(boxes, np.arange(len(boxes)), boxes[:, 0]).with_fields(ignore=True)
    empty, same = unpack(pack([NO_BOXES, found]))
    assert len(empty) == 0
    np.testing.assert_equal(same.as_arrays(), found.as_arrays())


@pytest.mark.parametrize(
    "make",
    [
        lambda: ScoredBoxes(np.zeros((2, 4)), [0], [1, 1]),
        lambda: ScoredBoxes(np.zeros((2, 4)), [0, 0], [1, 1], {"mine": [1, 2, 3]}),
        lambda: ScoredBoxes(np.zeros((2, 4)), [0, 0], [1, 1], ignore=[True]),
    ],
)
def test_mismatched_lengths_are_refused(make):
    with pytest.raises(ValueError, match=r"Got \d"):
        make()


def test_fields_are_typed_and_a_misspelt_one_is_refused():
    found = ScoredBoxes([[0, 0, 1, 1], [2, 2, 3, 3]], [4, 5], [1, 1])
    assert found.with_fields(ignore=[0, 1]).sure().classes.tolist() == [4]
    assert found.with_fields(ignore=[1, 0]).extras["ignore"].tolist() == [True, False]
    assert ScoredBoxes.join([found, found.with_fields(verified=True)]).verified.sum() == 2
    with pytest.raises(TypeError, match="ignroe"):
        found.with_fields(ignroe=True)
