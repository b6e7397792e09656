import numpy as np
import pytest
from scipy.io import loadmat

from spdl_d2.proposals.grouping import describe_regions, group_regions
from spdl_d2.proposals.segmentation import segment, sorted_edges
from spdl_d2.proposals.selective_search import selective_search
from spdl_d2.readers.images import read_image
from spdl_d2.structures.boxes import iou_xyxy


def test_segmentation_joins_shades_by_k_and_absorbs_specks():
    image = np.zeros((4, 8, 3), np.float32)
    image[:, 4:, 0], image[0, 0, 0] = 10, 200
    edges = sorted_edges(image)
    assert segment(*edges, 4, 8, 50.0, 1).max() == 2
    assert segment(*edges, 4, 8, 50.0, 2).tolist() == [[0] * 4 + [1] * 4] * 4
    assert segment(*edges, 4, 8, 170.0, 2).max() == 0  # Now k / 16 exceeds the step of 10.


def test_the_most_similar_neighbours_merge_first():
    labels = np.repeat([[0, 0, 1, 1, 2, 2]], 2, axis=0).astype(np.int32)
    bins = np.zeros((2, 6, 6), np.uint8)
    bins[:, :2] = 1  # Region 0 is the odd one out.
    assert group_regions(*describe_regions(labels, bins), True)[3:].tolist() == [
        [2, 0, 6, 2],
        [0, 0, 6, 2],
    ]


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 2), (120, 90)])
@pytest.mark.parametrize("contrast", [1, 256])
def test_any_image_gives_the_same_valid_boxes_each_time(size, contrast):
    image = np.random.default_rng(0).integers(contrast, size=(*size[::-1], 3), dtype=np.uint8)
    boxes = selective_search(image, *size)
    assert 0 < len(boxes) <= 2000
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= size).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()
    np.testing.assert_array_equal(boxes, selective_search(image, *size))


def test_a_plain_object_is_among_the_best_boxes():
    image = np.full((300, 400, 3), 120, np.uint8)
    image[50:150, 200:320] = (250, 20, 20)
    boxes = selective_search(image, 800, 600)
    assert iou_xyxy(np.array([[400, 100, 640, 300]]), boxes[:20]).max() > 0.9


def test_it_covers_the_original_implementations_boxes(real_data):
    image = read_image(real_data / "matlab_proposals/000004.jpg")
    original = loadmat(real_data / "matlab_proposals/000004_boxes.mat")["boxes"][:200].astype(float)
    ours = selective_search(image, *image.shape[1::-1])
    assert (iou_xyxy(original, ours).max(axis=1) > 0.5).mean() > 0.85
