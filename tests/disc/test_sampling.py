from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from spdl_d2 import ScoredBoxes
from spdl_d2.methods.disc.pseudo_boxes import agreement, sample_to_boxes, snap
from spdl_d2.methods.disc.sampling import best_labelling
from tests.helpers import regions_of


@pytest.mark.parametrize(
    ("bird", "background", "expected"),
    [
        ([1.3, 1.5, 1.8, 0.2], [2.5, 2.3, 1.9, 1.8], [1, 1, 0, 1]),
        ([1.2, 0.7, 2.1, 1.5], [1.7, 1.6, 0.9, 1.6], [1, 1, 0, 1]),
    ],
)
def test_the_posters_tables_make_r3_the_bird(bird, background, expected):
    assert best_labelling(np.array([bird, background]).T, [0]).tolist() == expected


def test_a_tag_does_not_take_another_tags_only_box():
    assert best_labelling(np.array([[4.0, 3.9, 5], [3.5, -9, 5]]), [0, 1]).tolist() == [1, 0]


@given(
    arrays(float, st.tuples(st.integers(0, 5), st.just(4)), elements=st.integers(-5, 5)),
    st.lists(st.integers(0, 2), unique=True),
)
def test_it_equals_brute_force(scores, tags):
    """Includes no tags, no boxes, and fewer boxes than tags."""
    rows, needed = np.arange(len(scores)), min(len(tags), len(scores))
    valid = [x for x in product([*tags, 3], repeat=len(scores)) if len(set(x) - {3}) == needed]
    labels = best_labelling(scores, tags)
    assert tuple(labels) in valid
    assert scores[rows, labels].sum() == max(scores[rows, list(x)].sum() for x in valid)


def test_weak_boxes_are_dropped_unless_they_are_a_tags_best():
    regions = regions_of([[0.9, 0], [0.1, 0], [0.3, 0], [0, 0.05], [0.8, 0]])
    found = sample_to_boxes(regions, np.array([0, 0, 0, 1, 2]), 0.2)
    assert (found.boxes[:, 0].tolist(), found.classes.tolist()) == ([0, 20, 30], [0, 0, 1])


def test_snapping_and_agreement():
    found = ScoredBoxes([[0, 0, 10, 8], [50, 0, 60, 10], [0, 0, 10, 8]], [0, 0, 1], [1, 1, 1])
    first = ScoredBoxes([[0, 0, 10, 10]], [0], [1])
    snapped = snap(found, first)
    assert snapped.boxes.tolist() == [[0, 0, 10, 10], [50, 0, 60, 10], [0, 0, 10, 8]]
    assert snapped.ignore.tolist() == [False, True, False]
    assert agreement(found, [found, first]) == pytest.approx([0.9, 0.5, 0.5])


def test_first_boxes_that_a_sample_passes_over_are_not_background():
    boxes = [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [0, 0, 30, 10], [0, 0, 10, 10]]
    extras = {"ignore": np.arange(5) == 2, "candidate": np.arange(5) == 3}
    first = ScoredBoxes(boxes, [0, 0, 0, 0, 1], np.ones(5), extras)
    snapped = snap(ScoredBoxes([[0, 0, 10, 8]], [0], [1]), first)
    assert snapped.boxes.tolist() == [boxes[0], boxes[1], boxes[2], boxes[4]]
    assert snapped.classes.tolist() == [0, 0, 0, 1]
    assert snapped.ignore.tolist() == [False, True, True, True]
