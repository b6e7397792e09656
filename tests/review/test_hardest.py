import numpy as np
from hypothesis import given

from spdl_d2.evaluation.signs import count_separate
from spdl_d2.review.hardest import rank_images
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import ROOT
from tests.review.runs import BOTH, LEFT, RIGHT, boxes, correct, write_run
from tests.strategies import box_arrays

BIRD, CAT = boxes((LEFT, 0)), boxes((LEFT, 1))
TWO_BIRDS = boxes((LEFT, 0), (RIGHT, 0), candidate=True)


def hardest_images(run, count):
    return [choice.index for choice in rank_images(run)][:count]


def test_one_box_around_two_objects_comes_first_and_says_why(tmp_path):
    run = write_run(tmp_path, [BIRD, BIRD, boxes((BOTH, 0))], seeds={2: TWO_BIRDS})
    assert next(rank_images(run)) == (2, "One box may hold several of “bird”.")


def test_a_rare_easy_class_gets_its_turn(tmp_path):
    seeds = dict.fromkeys(range(6), TWO_BIRDS)
    run = write_run(tmp_path, [boxes((BOTH, 0))] * 6 + [CAT], seeds=seeds)
    assert 6 in hardest_images(run, 2)


def test_boxed_images_are_never_chosen_and_count_for_their_class(tmp_path):
    given_boxes = boxes((LEFT, 0), verified=True)
    run = write_run(tmp_path, [given_boxes, BIRD, BIRD, CAT, boxes()])
    correct(run, "01.png")
    assert hardest_images(run, 99) == [3, 2, 4]


def test_copies_and_neighbours_of_a_chosen_image_wait(tmp_path):
    copies = {index: {"digest": "same"} for index in (0, 4)}
    assert hardest_images(write_run(tmp_path, [BIRD] * 6, stored=copies), 2) == [0, 5]


def test_the_files_that_a_run_may_lack_are_not_needed(tmp_path):
    run = write_run(tmp_path, [BIRD, boxes((LEFT, 0), (RIGHT, 0))])
    for name in ("top_boxes/W0.json", "first_boxes.pth"):
        (run.path / name).unlink()
    assert hardest_images(run, 1) == [1]


def test_a_format_1_run_is_ranked():
    ranking = hardest_images(ModelFolder(ROOT / "tests/stored/format1/run"), 9)
    assert sorted(ranking) == [0, 1, 2, 3]
    assert ranking[0] == 3  # The only image with both classes.


@given(box_arrays())
def test_copies_add_no_objects_and_a_far_shift_doubles_them(found):
    count = count_separate(found)
    assert count_separate(np.vstack([found, found])) == count <= len(found)
    assert count_separate(np.vstack([found, found + 100])) == 2 * count
