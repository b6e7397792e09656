import numpy as np

from spdl_d2.structures.records import presence
from spdl_d2.tagging.chances import (
    Scores,
    calibrated,
    chances_beside,
    chances_of,
    confused_pairs,
    distinct_rivals,
    levelled,
)


def answers(chances):
    return [[presence(x) for x in row] for row in np.asarray(chances).tolist()]


def scores_of(names, rival=0):
    return Scores(np.array(names, float), np.full((len(names), 1), rival, float))


def test_an_image_shows_one_class_or_several_or_none():
    rows = [[6, -6, -6], [6, 6, -6], [-6, -6, -6], [-6, -6, 0], [6, 5, -6]]
    together = np.zeros((5, 3))
    together[1, :2] = 0.9
    assert answers(chances_of(scores_of(rows), together)) == [
        [True, False, False],
        [True, True, False],
        [False, False, False],
        [False, False, None],
        [True, None, False],
    ]
    assert answers(chances_of(scores_of([[5], [-1], [-6]]), 0)) == [[True], [None], [False]]


def test_a_second_class_must_improve_the_caption_more_than_any_word_does():
    gains = np.array([[3, -4, -4, -4, -4], [3, 3, 3, 3, 3], [-2, -4, -4, -4, -4]])
    assert [row[0] for row in answers(chances_beside(gains))] == [True, None, False]


def test_a_name_that_stands_out_beside_the_main_subject_is_not_absent():
    chances = chances_of(scores_of([[6, -12]] * 9 + [[6, -7]]), 0)
    assert answers(chances)[-2:] == [[True, False], [True, None]]


def test_a_lucky_name_loses_its_luck_and_a_common_class_keeps_its_images():
    truth = np.array([0] * 60 + [1] * 30 + [2] * 30 + [3] * 30)
    plain = 6.0 * np.eye(4)[truth]
    lucky = plain + np.array([0, 5, 0, 0])
    lucky[-5:, 1] += 1.5
    assert (lucky.argmax(axis=1) != truth).sum() == 5
    for scores in (plain, lucky):
        assert (levelled(scores_of(scores)).names.argmax(axis=1) == truth).all()


def test_a_few_tags_part_two_classes_that_the_names_do_not():
    random, truth = np.random.default_rng(0), np.arange(100) % 2
    images = np.eye(64)[truth] * 0.3 + np.eye(64)[2] + random.normal(0, 0.04, (100, 64))
    images /= np.linalg.norm(images, axis=1, keepdims=True)
    tagged, known = np.eye(3, dtype=bool)[truth], np.zeros((100, 3), bool)
    known[:8, :2] = True
    chances = calibrated(np.full((100, 3), 0.55), images, tagged, known)
    assert ((chances[:, :2] >= 0.6) == tagged[:, :2]).mean() > 0.9
    assert (chances[:, 2] == 0.55).all()


def test_tags_that_only_say_yes_do_not_tag_everything():
    truth = np.arange(100) % 2
    tagged = (truth == 0)[:, None]
    chances = calibrated(np.where(tagged, 0.4, 0.02), np.eye(2)[truth], tagged, tagged)
    assert answers(chances[:2]) == [[True], [False]]


def test_only_names_that_tie_in_their_own_images_are_confused():
    rows = [[5, 5.2, -5]] * 6 + [[-5, -5, 5]] * 6 + [[-9, -20, -9]] * 30
    assert list(confused_pairs(scores_of(rows))) == [(0, 1)]


def test_a_synonym_is_no_rival():
    rivals = np.array([[0.99, 0.14], [0, 1]])
    assert distinct_rivals(rivals, np.array([[1, 0]])).tolist() == [[0, 1]]
