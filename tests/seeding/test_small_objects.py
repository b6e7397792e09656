import numpy as np
import pytest

from spdl_d2.seeding.resolution import can_enlarge, patches_for, typical_side, useful_patches
from spdl_d2.seeding.sources.class_maps.peaks import box_peaks
from spdl_d2.structures.records import ImageRecord


def test_touching_objects_are_split_at_the_dip_between_them():
    class_map = np.zeros((10, 20))
    class_map[2:6, 2:11] = 0.65
    class_map[2:6, 2:6] = class_map[2:6, 7:11] = 1
    class_map[7:9, 15:18] = 0.4
    found = box_peaks(class_map, 3).scaled(np.array([20, 10, 20, 10]))
    expected = [[2, 2, 6, 6], [7, 2, 11, 6], [15, 7, 18, 9]]
    np.testing.assert_allclose(found.boxes, expected, atol=0.3)
    assert found.ignore.tolist() == [False, False, True] and set(found.classes) == {3}


@pytest.mark.parametrize("value", [0.0, 1e-30, 0.7])
def test_a_flat_map_is_one_object(value):
    found = box_peaks(np.full((3, 4), value), 0)
    assert found.sure().boxes.tolist() == [[0, 0, 1, 1]]


def test_the_typical_side_is_the_median_object_s():
    class_map = np.zeros((10, 20))
    class_map[1:3, 1:9] = class_map[6:8, 1:3] = class_map[2:8, 12:18] = 1
    record = ImageRecord("", "", 0, 280, 140, "")
    found = box_peaks(class_map, 0).scaled(record.scale)
    sides = [typical_side([(found, record)], class_map.size, given=x) for x in (True, False)]
    assert sides == pytest.approx([6, 4], abs=0.3)  # Of the longer sides 2, 6 and 8.
    assert typical_side([], 600, given=True) == np.inf


def test_smaller_objects_get_more_patches_up_to_the_limit():
    assert [patches_for(side, 600, 9000) for side in (10, 3, 1)] == [600, 1800, 5400]
    assert patches_for(1, 600, 1500) == 1500
    assert patches_for(np.inf, 600, 9000) == 600
    assert not can_enlarge(600, 1100)


@pytest.mark.parametrize(("side", "patches"), [(140, 400), (420, 1800), (700, 2500)])
def test_images_are_enlarged_beyond_their_pixels_only_so_far(side, patches):
    assert useful_patches([ImageRecord("", "a.jpg", 0, side, side, "", [])], 14) == patches
