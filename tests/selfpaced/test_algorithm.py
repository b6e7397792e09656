from fractions import Fraction as F

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2 import ScoredBoxes
from spdl_d2.config_files import load_config
from spdl_d2.methods.selfpaced import algorithm
from spdl_d2.methods.selfpaced.init_set import cap_class
from spdl_d2.modeling.schedule import learning_rate_factor, steps_for
from tests.helpers import regions_of


def won(label, score):
    return ScoredBoxes([[0, 0, 1, 1]], [label], [score])


def test_the_pace_ends_at_one_and_stays_there():
    assert [algorithm.pace(t, 0.5, 4) for t in range(1, 6)] == [F(1, 2), F(2, 3), F(5, 6), 1, 1]
    assert algorithm.pace(1, 0.5, 1) == 1


def test_eq_2_takes_the_regressed_box_of_the_best_class_if_that_is_a_tag():
    regions = regions_of([[0.2, 0.1], [0.6, 0.3], [0.1, 0.7]])
    found = algorithm.compete(regions, [0, 1])
    assert (found.classes.tolist(), found.boxes.tolist()) == ([1], [[20, 2, 28, 10]])
    assert found.scores == pytest.approx([0.7])
    assert len(algorithm.compete(regions, [0])) == 0


def test_eq_3_divides_wins_by_frequency():
    tags = [[0], [0], [0], [0, 1], [3]]
    easiness = algorithm.class_easiness({0: won(0, 1), 1: won(0, 1), 3: won(1, 1)}, tags)
    assert easiness == {0: F(1, 2), 1: 1, 3: 0}
    assert algorithm.easiest_classes(easiness, F(1, 2)) == [1, 0]


@pytest.mark.parametrize(
    ("ratio", "classes", "quota"),
    [(F(1, 2), 20, 10), (F(2, 3), 20, 13), (F(1, 2), 5, 3), (F(1, 9), 1, 1)],
)
def test_the_class_quota_rounds_half_up(ratio, classes, quota):
    assert algorithm.class_quota(ratio, classes) == quota


def test_tied_classes_go_by_index():
    assert algorithm.easiest_classes({2: F(1), 0: F(1, 2), 1: F(1, 2), 3: F(0)}, F(1, 2)) == [2, 0]


@given(st.lists(st.integers(0, 9), max_size=12), st.integers(0, 6), st.fractions(0, 1))
def test_n_t_best_members_are_kept(scores, rejected, ratio):
    total = len(scores) + rejected
    kept = algorithm.easiest_images({i: won(0, x) for i, x in enumerate(scores)}, ratio, total)
    count = min(int(ratio * total), len(scores))
    assert [scores[member] for member in kept] == sorted(scores, reverse=True)[:count]


def test_an_iteration_is_one_epoch_and_the_papers_rate_falls_once():
    assert [steps_for(images, 2, 1.0, 0) for images in (10, 11)] == [5, 6]
    solver = load_config("paper/voc07_alexnet").SPDL.SOLVER
    assert [learning_rate_factor(solver, t, 3, 9) for t in range(5)] == [1, 1, 0.1, 0.1, 0.1]


def test_a_capped_class_stays_in_its_best_images():
    found = [won(0, 0.5), ScoredBoxes.join([won(0, 0.2), won(1, 0.9)]), won(0, 0.7), won(1, 0.1)]
    assert [x.classes.tolist() for x in cap_class(found, 0, 2)] == [[0], [1], [0], [1]]
