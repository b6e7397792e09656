import numpy as np
import pytest
import torch

from spdl_d2 import SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.seeding import binding
from spdl_d2.seeding.class_maps import zoom_windows
from spdl_d2.seeding.crops import best_crops, map_classes
from spdl_d2.seeding.instances import cheapest_cut, read_objects
from spdl_d2.seeding.patches import Blobs, class_maps, train_patch_classifier


def test_tags_alone_teach_where_a_class_is():
    torch.manual_seed(0)
    looks = torch.randn(3, 64)

    def features(index):
        planes = looks[2, :, None, None] + 0.3 * torch.randn(64, 8, 8)
        planes[:, 2:5, index : index + 3] = looks[index % 2, :, None, None]
        return planes

    random = np.random.default_rng(0)
    weights = train_patch_classifier(features, [[0], [1]] * 2, 2, 60, 0.02, random)
    (plane,) = class_maps(weights, features(3), [1])
    assert read_objects(plane, None)[0].boxes * 8 == pytest.approx(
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
        tags, random = [[0], [1]] * 4, np.random.default_rng(0)
        weights = train_patch_classifier(images.__getitem__, tags, 2, 60, first_share, random)
        return read_objects(class_maps(weights, images[0], [0])[0], None)[0].boxes[0] * 10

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
    apart = read_objects(plane, 0.6 * (owners[:, None] == owners))[0]
    assert sorted((apart.boxes * [10, 8, 10, 8]).round().tolist()) == [[1, 2, 4, 6], [4, 2, 9, 6]]
    assert len(read_objects(plane, np.zeros((80, 80)))[0].boxes) == 1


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
    pairs = binding.contrasting_pairs(mask, np.random.default_rng(0))
    assert binding.fit_head_weights(binding.head_contrasts(directions, pairs))[2] > 0.95
    assert binding.contrasting_pairs(mask[:, :6], np.random.default_rng(0)) is None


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
