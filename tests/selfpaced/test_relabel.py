import numpy as np

from spdl_d2.config_files import load_config
from spdl_d2.methods.selfpaced.protocols import ScoredImage, build_protocol
from spdl_d2.structures.boxes import NO_BOXES, Regions, ScoredBoxes

BOXES = [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10], [1, 1, 4, 4]]


def image_of(scores, tags, seeds=NO_BOXES):
    boxes, scores = np.array(BOXES, np.float32), np.array(scores, np.float32).T
    regions = Regions(scores, np.repeat(boxes[:, None], scores.shape[1], axis=1), boxes)
    return ScoredImage(tags, regions, seeds, rescore=None)


def relabel():
    return build_protocol(load_config("default"))


def test_further_objects_are_found_but_not_parts_or_untagged_classes():
    image = image_of([[0.8, 0.6, 0.3, 0.1, 0.7], [0, 0, 0, 0.9, 0]], [0])
    found = relabel().mine(image)
    np.testing.assert_allclose(found.boxes, BOXES[:3])
    assert found.ignore.tolist() == [False, False, True] and set(found.classes) == {0}
    assert len(relabel().label(image)) == 2


def test_a_tag_that_the_network_does_not_see_gets_one_label():
    labels = relabel().label(image_of([[0.01, 0.02, 0.019, 0, 0], [0] * 5], [0, 1]))
    assert labels.classes.tolist() == [0, 1]
    np.testing.assert_allclose(labels.boxes[0], BOXES[1])


def test_boxes_snap_to_near_seeds_of_their_own_class():
    seeds = ScoredBoxes([[0, 0, 11, 10], [20, 0, 31, 10], [20, 0, 45, 10]], [0, 1, 0], [1, 1, 1])
    found = relabel().mine(image_of([[0.8, 0.6, 0, 0, 0], [0] * 5], [0], seeds))
    np.testing.assert_allclose(found.boxes, [[0, 0, 11, 10], BOXES[1]])


def test_a_stricter_share_ignores_what_the_default_takes_for_an_object():
    strict = build_protocol(load_config("default", ["SPDL.RELABEL.OBJECT_SHARE", 0.8]))
    found = strict.mine(image_of([[0.8, 0.6, 0.3, 0.1, 0.7], [0] * 5], [0]))
    assert found.ignore.tolist() == [False, True, True]
