from fractions import Fraction

import numpy as np
import pytest

from spdl_d2 import ScoredBoxes
from spdl_d2.config_files import load_config
from spdl_d2.methods.selfpaced.protocols import Round, ScoredImage, build_protocol
from spdl_d2.structures.boxes import NO_BOXES, Regions
from tests.helpers import regions_of

# Six images, as (tags, scores of two boxes for four classes).
IMAGES = [
    ([0], [[0.9, 0, 0, 0], [0.8, 0, 0.1, 0]]),
    ([0, 1], [[0.3, 0.6, 0, 0], [0.1, 0.1, 0.2, 0]]),
    ([0], [[0.5, 0, 0, 0], [0, 0, 0, 0.1]]),
    ([2], [[0, 0, 0.95, 0], [0, 0, 0, 0]]),
    ([2], [[0, 0.7, 0.2, 0], [0, 0, 0.4, 0]]),
    ([2, 3], [[0, 0, 0.1, 0.2], [0.25, 0, 0, 0]]),
]
# P holds images 0 to 3, won by classes 0, 1, 0 and 2. So e = (2/3, 1, 1/3, 0).
FIRST = [ScoredBoxes([[1, 2, 3, 4]], tags[:1], [index]) for index, (tags, _) in enumerate(IMAGES)]


def protocol(name):
    return build_protocol(load_config(f"ablations/{name}"))


def select(name, ratio, seed=0):
    mined = [protocol(name).mine(ScoredImage(t, regions_of(s), NO_BOXES, None)) for t, s in IMAGES]
    state = Round(Fraction(ratio), [t for t, _ in IMAGES], FIRST, np.random.default_rng(seed))
    return protocol(name).select({i: x for i, x in enumerate(mined) if len(x)}, state)


@pytest.mark.parametrize(
    ("name", "ratio", "expected"),
    [
        ("sp", "1/3", {1: [1]}),
        ("sp", "2/5", {0: [0], 1: [1]}),
        ("sp", "1/2", {0: [0], 1: [1], 2: [0]}),
        ("sp", "1", {0: [0], 1: [1], 2: [0], 3: [2]}),
        ("sp_all_cls", "1/2", {3: [2], 0: [0], 1: [1]}),
        ("mil", "1/2", {index: tags for index, (tags, _) in enumerate(IMAGES)}),
        ("curriculum", "1/2", {5: [2], 4: [2], 3: [2]}),
        ("sp_siml", "1", {0: [0], 1: [0, 1], 2: [0], 3: [2]}),
        ("sp_miml", "1", {0: [0, 0], 1: [0, 1], 2: [0], 3: [2]}),
    ],
)
def test_worked_selections(name, ratio, expected):
    assert {member: x.classes.tolist() for member, x in select(name, ratio).items()} == expected


def test_which_box_each_protocol_trains_on():
    assert select("sp", "1")[3].boxes.tolist() == [[0, 3, 8, 11]]
    assert select("mil", "1")[4].boxes.tolist() == [[10, 3, 18, 11]]
    assert select("curriculum", "1")[3].boxes.tolist() == [[1, 2, 3, 4]]
    for name in ("no_reg_train", "no_reg_train_test"):
        assert select(name, "1")[3].boxes.tolist() == [[0, 0, 8, 8]]


def test_random_classes_are_as_many_as_the_easy_ones():
    draws = [
        {int(x.classes[0]) for x in select("sp_rnd_cls", "1/2", seed).values()}
        for seed in range(20)
    ]
    assert max(map(len, draws)) == 2
    assert {0, 2} in draws and {1, 2} in draws


def test_the_default_lets_the_network_choose_among_first_boxes():
    boxes = [[0, 0, 40, 10], [0, 0, 10, 10], [30, 0, 40, 10], [60, 0, 70, 10]]
    first = ScoredBoxes(boxes, [0] * 4, [1] * 4).with_fields(candidate=[False, True, True, True])

    def rescore(boxes):
        return Regions(np.array([[0.5], [0.9], [0.8], [0.1]]), boxes[:, None], boxes)

    mined = build_protocol(load_config("sp_voc07")).mine(ScoredImage([0], None, first, rescore))
    assert mined.boxes.tolist() == boxes[1:]  # The group has gone.
    assert mined.ignore.tolist() == [False, False, True]


def test_the_default_paces_within_each_class():
    scores = [(0, 0.9), (0, 0.8), (1, 0.2), (1, 0.1)]
    candidates = {i: ScoredBoxes([[0, 0, 1, 1]], [c], [s]) for i, (c, s) in enumerate(scores)}
    candidates[0] = ScoredBoxes.join([candidates[0], candidates.pop(3)])
    chosen = build_protocol(load_config("sp_voc07")).select(
        candidates, Round(Fraction(1, 2), [], [], None)
    )
    assert {i: x.ignore.tolist() for i, x in chosen.items()} == {
        0: [False, True],
        2: [False],
    }
