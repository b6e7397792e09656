import numpy as np
import pytest
import torch

from spdl_d2 import ScoredBoxes, SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.seeding.refine.calibration import calibrate
from spdl_d2.seeding.sources.class_maps import affinity
from spdl_d2.seeding.sources.class_maps.blobs import Blobs, class_maps
from spdl_d2.seeding.sources.class_maps.instances import cheapest_cut, find_objects
from spdl_d2.seeding.sources.class_maps.patch_classifier import patch_labels, train_patch_classifier
from spdl_d2.seeding.sources.class_maps.zooming import zoom_windows
from spdl_d2.seeding.sources.crops import best_crops, map_classes
from spdl_d2.structures.records import ImageRecord


def record(index=0, tags=(), verified=None):
    return ImageRecord("", "", index, 100, 100, "", tags, verified=verified)


def learn(features, tags, first_share, verified=None):
    records = [record(index, own, verified) for index, own in enumerate(tags)]
    return train_patch_classifier(
        lambda some: [features(x.image_id) for x in some],
        records,
        2,
        steps=60,
        first_share=first_share,
        random=np.random.default_rng(0),
    )


def test_tags_alone_teach_where_a_class_is():
    torch.manual_seed(0)
    looks = torch.randn(3, 64)

    def features(index):
        planes = looks[2, :, None, None] + 0.3 * torch.randn(64, 8, 8)
        planes[:, 2:5, index : index + 3] = looks[index % 2, :, None, None]
        return planes

    weights = learn(features, [[0], [1]] * 2, 0.02)
    (plane,) = class_maps(weights, features(3), [1])
    assert find_objects(plane, None)[0].boxes * 8 == pytest.approx(
        np.array([[3, 2, 6, 5]]), abs=0.3
    )


def test_similar_classes_get_their_whole_bodies_and_not_their_heads_alone():
    torch.manual_seed(0)
    ground, animal, *looks = torch.randn(6, 384, 1, 1)
    images = ground + 0.3 * torch.randn(8, 384, 10, 10)
    for index, planes in enumerate(images):
        planes[:, 2:7, 2:8] += animal + 0.4 * looks[index % 2] - ground
        planes[:, 2:4, 2:4] = looks[2 + index % 2]

    def box(first_share):
        weights = learn(images.__getitem__, [[0], [1]] * 4, first_share)
        return find_objects(class_maps(weights, images[0], [0])[0], None)[0].boxes[0] * 10

    default = load_config("default", []).SPDL.FIRST_BOXES.FIRST_SHARE
    assert box(default) == pytest.approx([2, 2, 8, 7], abs=0.3)
    assert box(0.02) == pytest.approx([2, 2, 4, 4], abs=0.3)


def test_a_normalised_cut_by_hand():
    affinity = np.array([[0, 1, 0, 3], [1, 0, 3, 0], [0, 3, 0, 0], [3, 0, 0, 0]], float)
    cost, sides = cheapest_cut(affinity, 1)
    assert cost == pytest.approx(1 / 7 + 1 / 7)
    assert sorted(sorted(side) for side in sides) == [[0, 3], [1, 2]]


def test_touching_objects_are_split_only_where_they_are_not_bound():
    plane, owners = np.zeros((8, 10)), np.tile(np.arange(10) >= 4, 8)
    plane[2:6, 1:9] = 1
    apart = find_objects(plane, 0.6 * (owners[:, None] == owners))[0]
    assert sorted((apart.boxes * [10, 8, 10, 8]).round().tolist()) == [[1, 2, 4, 6], [4, 2, 9, 6]]
    assert len(find_objects(plane, np.zeros((80, 80)))[0].boxes) == 1


def test_the_head_that_binds_is_found_and_not_the_one_that_measures_distance():
    torch.manual_seed(0)
    mask = np.zeros((8, 13), bool)
    mask[1:7, :6] = mask[1:7, 7:] = True
    rows, columns = torch.tensor(np.indices(mask.shape)).flatten(1)
    place = torch.stack([columns - 6, rows - 3.5, torch.full_like(rows, 30)], 1)
    side = torch.stack([(columns > 6).float() - 0.5, *torch.randn(2, 104) / 4], 1)
    directions = torch.nn.functional.normalize(
        torch.stack([place, torch.randn(104, 3), side], 1), dim=2
    )
    pairs = affinity.contrasting_pairs(mask, np.random.default_rng(0))
    assert affinity.fit_head_weights(affinity.head_contrasts(directions, pairs))[2] > 0.95
    assert affinity.contrasting_pairs(mask[:, :6], np.random.default_rng(0)) is None


def test_zoom_skips_light_and_already_covered_blobs():
    boxes = np.array([[0.2, 0.2, 0.6, 0.6], [0.62, 0.3, 0.68, 0.4], [0.8, 0.8, 0.9, 0.9]])
    windows = zoom_windows(Blobs(boxes, np.array([1, 0.5, 0.1]), np.ones(3)), np.ones(2))
    np.testing.assert_allclose(list(windows), [[0.1, 0.1, 0.7, 0.7]])


def test_eq_4_takes_each_tags_best_crop():
    scores = np.log([[0.2, 0.9, 0.1], [0.7, 0.95, 0.05]])
    found = best_crops(scores, np.array([[0, 0, 1, 1], [2, 2, 3, 3]]), [0, 2])
    assert found.boxes[:, 0].tolist() == [2, 0]
    assert found.scores == pytest.approx([0.7, 0.1])


def test_footnote_2_cuts_the_classifier_down():
    renamed = load_config("paper/voc07_alexnet_ilsvrc_init").SPDL.CLASSIFIER.CLASS_MAP
    assert map_classes(["bird", "cat"], ["ant", "domestic cat", "bird"], renamed) == [2, 1]
    with pytest.raises(SpdlError, match="watercraft"):
        map_classes(["boat"], ["ant"], renamed)


def test_a_given_box_labels_its_core_and_everything_outside():
    labels = patch_labels(ScoredBoxes([[0, 0, 0.6, 0.6]], [1], [1]), 5, 5, background=2)
    assert labels[:4, :4].tolist() == [
        [-100, 1, -100, 2],
        [1, 1, 1, 2],
        [-100, 1, -100, 2],
        [2] * 4,
    ]


def test_given_boxes_tell_an_object_from_surroundings_that_only_it_has():
    """As with jellyfish in their tank: tags alone cannot say which of the two is meant."""
    torch.manual_seed(0)
    tank, animal = torch.randn(2, 64, 1, 1)
    features = tank + 0.3 * torch.randn(64, 10, 10)
    features[:, 2:6, 2:6] += animal - tank

    def box(verified):
        weights = learn(lambda _: features, [[0]] * 4, 0.3, verified)
        return find_objects(class_maps(weights, features, [0])[0], None)[0].boxes[0] * 10

    assert box(None) == pytest.approx([0, 0, 10, 10])
    assert box(ScoredBoxes([[20, 20, 60, 60]], [0], [1])) == pytest.approx([2, 2, 6, 6], abs=0.3)


def test_given_boxes_resize_the_seeds_of_one_class_and_distrust_those_of_another():
    seeds = ScoredBoxes([[20, 20, 60, 60], [0, 0, 10, 10]], [0, 1], [1, 1])
    given = ScoredBoxes([[15, 20, 65, 70], [80, 80, 90, 90]], [0, 1], [1, 1])
    calibration = calibrate([seeds] * 8, [record(verified=given)] * 8, 3)
    corrected = calibration.apply(seeds, record())
    # Eight pairs against a prior of two move the edges four fifths of the way.
    assert corrected.boxes[0] == pytest.approx([16, 20, 64, 68])
    assert corrected.ignore.tolist() == [False, True] and calibration.trusted[2]


def test_a_class_that_faces_one_way_is_corrected_on_that_side_only():
    seeds, given = (ScoredBoxes([20, 20, right, 60], 0, 1) for right in (60, 70))
    calibration = calibrate([seeds] * 8, [record(verified=given)] * 8, 1)
    assert calibration.apply(seeds, record()).boxes[0] == pytest.approx([20, 20, 68, 60])
