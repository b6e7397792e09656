import cv2
import numpy as np
import pytest

from spdl_d2.masks.sam import Masks
from tests.helpers import write_tiny_sam

SIDE = 128


class ColourSam:
    """Stands in for SAM: an object is a connected region of one colour, other than black."""

    input_size = 512

    def __init__(self):
        self.embedded = 0

    def embed(self, rgb):
        self.embedded += 1
        small = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST_EXACT)
        regions = np.zeros((SIDE, SIDE), int)
        for colour in np.unique(small[small.any(axis=2)], axis=0):
            pieces = cv2.connectedComponents((small == colour).all(axis=2).astype(np.uint8))[1]
            regions += np.where(pieces > 0, pieces + regions.max(), 0)
        return regions

    def from_points(self, regions, points):
        x, y = np.clip(points * SIDE, 0, SIDE - 1).astype(int).T
        found = regions[y, x]
        inside = (regions == found[:, None, None]) & (regions > 0)
        logits = np.where(inside, 8, -8).astype(np.float32)[:, None].repeat(4, axis=1)
        return Masks(logits, np.where(found > 0, 0.95, 0.1)[:, None].repeat(4, axis=1))

    def from_boxes(self, regions, boxes):
        return self.from_points(regions, (boxes[:, :2] + boxes[:, 2:]) / 2)


@pytest.fixture
def colour_sam():
    return ColourSam()


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    return write_tiny_sam(tmp_path_factory.mktemp("sam"))
