from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from spdl_d2.data.source import ImageSource
from spdl_d2.inference.detector import Detector
from spdl_d2.methods.scorer import Scorer
from spdl_d2.modeling.inputs import InputResize, read_record, resize_pixels
from spdl_d2.modeling.postprocessing import Postprocessing, RegionScores
from spdl_d2.modeling.two_stage import zooming
from spdl_d2.modeling.two_stage.zooming import Zoom, choose_windows, shown_whole
from spdl_d2.structures.boxes import inside_xyxy
from spdl_d2.structures.records import ImageRecord
from tests.helpers import tiny_model, write_image

CELL = 4
GRID = torch.tensor([30.0, 20.0])


@dataclass
class WhiteFinder:
    """A detector that boxes the cells with any white in them, and so is as exact as its cells."""

    zooms: int = 3
    score: float = 0.9

    def find(self, pixels, patches=zooming.WINDOW_PATCHES):
        size = InputResize(CELL, patches, 0, 0, bgr=False).size_for(pixels)
        brightest = torch.nn.functional.max_pool2d(resize_pixels(pixels, size).float(), CELL)
        cells = (brightest[0] > 127).nonzero().flip(1)
        box = CELL * torch.cat([cells.amin(0), cells.amax(0) + 1]).float().view(1, 1, 4)
        return RegionScores(torch.full((1, 1, 1), self.score), box[:, :, None], box), size

    def detect(self, rgb, read=None):
        """The boxes in the pixels of `rgb`."""
        pixels, postprocessing = torch.tensor(rgb).permute(2, 0, 1), Postprocessing(0.02, 0.4, 9, 0)
        regions, size = self.find(pixels, 600)
        if self.zooms:
            zoom = Zoom(self.find, postprocessing, CELL, self.zooms, 0.5)
            regions = zoom(regions, size, read or (lambda: pixels))
        found = postprocessing(regions.scores[0], regions.boxes[0])
        return found.boxes.numpy() * np.tile(np.divide(rgb.shape[:2], size)[::-1], 2)


def image_with(box, width=600, height=400):
    rgb = np.zeros((height, width, 3), np.uint8)
    rgb[box[1] : box[3], box[0] : box[2]] = 255
    return rgb


@pytest.mark.parametrize("box", [(411, 111, 469, 189), (0, 351, 49, 400), (551, 0, 600, 69)])
def test_a_window_halves_the_error_of_a_small_box(box):
    rgb = image_with(box)  # A cell is 20 pixels, and a window's is 10.
    (coarse,), (fine,) = WhiteFinder(zooms=0).detect(rgb), WhiteFinder().detect(rgb)
    assert np.abs(coarse - box).max() == pytest.approx(11, abs=0.01)
    assert np.abs(fine - box).max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("finder", "box"),
    [
        (WhiteFinder(), (100, 100, 300, 300)),
        (WhiteFinder(), (100, 100, 400, 120)),
        (WhiteFinder(score=0.1), (100, 100, 140, 140)),
    ],
    ids=["large", "long", "unlikely"],
)
def test_the_image_is_not_read_again_without_need(finder, box):
    found = finder.detect(image_with(box), read=lambda: pytest.fail("It was read."))
    np.testing.assert_allclose(found, [box])


def test_neighbours_share_a_window_and_the_limit_keeps_the_first():
    boxes = torch.tensor([[4.0, 4, 6, 6], [7, 7, 9, 9], [27, 17, 29, 19], [14, 9, 16, 11]])
    windows, count = choose_windows(boxes, GRID, 2)
    assert windows.tolist() == [[0, 0, 10, 10], [20, 10, 30, 20]] and count == 2
    assert choose_windows(boxes, GRID, 5)[1] == 3 and choose_windows(boxes[:0], GRID, 5)[1] == 0


def test_windows_lie_in_the_image_and_show_every_small_box_whole():
    random = np.random.default_rng(0)
    for _ in range(200):
        grid = random.integers(1, 40, 2).astype(float)
        sides = random.uniform(0.2, np.minimum(grid, 6.9), (5, 2))
        corners = random.uniform(0, grid - sides)
        boxes = torch.tensor(np.hstack([corners, corners + sides]))
        windows, count = choose_windows(boxes, torch.tensor(grid), len(boxes))
        assert inside_xyxy(windows.numpy(), np.array([[0, 0, *grid]])).min() == pytest.approx(1)
        shown = [shown_whole(boxes, window, torch.tensor(grid)) for window in windows[:count]]
        assert torch.stack(shown).any(0).all()


def test_a_box_at_a_windows_side_is_cut_unless_that_is_the_images_side():
    boxes = torch.tensor([[0.0, 7, 2, 9], [8, 7, 10, 9], [4, 5, 6, 7], [4, 7, 6, 9]])
    shown = shown_whole(boxes, torch.tensor([0.0, 5, 10, 15]), GRID)
    assert shown.tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("holder", "label", "expected"),
    [
        ((2, 5, 28, 15), 0, 0.9 * (1 - 0.5 * 0.8)),
        ((2, 5, 28, 15), 1, 0.9),
        ((11, 6, 19, 14), 0, 0.9),
        ((2, 5, 15, 15), 0, 0.9),
    ],
    ids=["a piece", "in another class", "in a group that the window shows", "half outside"],
)
def test_a_piece_of_an_object_that_the_window_cuts_loses_score(holder, label, expected):
    def regions(cells, scores):
        boxes = CELL * torch.tensor([cells], dtype=torch.float32)
        return RegionScores(torch.tensor([scores]), boxes[:, :, None], boxes)

    def score_window(pixels):  # It sees the small box again, at twice the size.
        return regions([(8, 8, 12, 12)], [[0.9, 0]]), (20 * CELL, 20 * CELL)

    first = regions([(14, 9, 16, 11), holder], [[0.85, 0], [0.8 * (label == x) for x in (0, 1)]])
    zoom = Zoom(score_window, Postprocessing(0.02, 0.4, 9, 0), CELL, 1, 0.5)
    found = zoom(first, (20 * CELL, 30 * CELL), lambda: torch.zeros(3, 400, 600))
    assert (found.boxes[0, 2, 0] / CELL).tolist() == pytest.approx([14, 9, 16, 11], abs=0.05)
    assert found.scores[0, 2].tolist() == pytest.approx([expected, 0])


def zooming_model(*settings, zooms=2):
    settings = "SPDL.DENSE.ZOOMS", zooms, "SPDL.PRECISION", "float32", *settings
    return tiny_model(*settings, config="default").eval()


def test_a_detector_with_tiles_does_not_zoom():
    assert zooming_model().zooms == 2
    assert zooming_model("SPDL.TILES.PATCHES", 12).zooms == 0


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("channels", ["RGB", "BGR"])
def test_every_way_to_detect_zooms_alike(tmp_path, monkeypatch, channels, flipped):
    monkeypatch.setattr(zooming, "_LEAST_SCORE", 0)  # An untrained head believes in nothing.
    model = zooming_model("INPUT.FORMAT", channels)
    width, height = 150, 101
    path = str(write_image(tmp_path / "a.png", (width, height)))
    record = ImageRecord(
        file_name=path, name="a.png", image_id=0, digest="", width=width, height=height, tags=()
    )
    rgb = read_record(record)[:, ::-1] if flipped else read_record(record)

    source = ImageSource(model.resize, None, None, 0)
    scorer = Scorer.load(model, source, [replace(record, flipped=flipped)])
    (tested,), (mined,) = scorer.detect(), scorer.score_proposals()
    predicted = Detector(model, [], []).detect_array(rgb)
    by_detectron2 = model([{"image": model.resize.in_channel_order(rgb).float()}])[0]["instances"]
    for found in (predicted, by_detectron2):
        np.testing.assert_allclose(found.pred_boxes.tensor, tested.boxes, atol=0.01)
    assert mined.scores.max() == pytest.approx(tested.scores[0])

    plain = Detector(zooming_model("INPUT.FORMAT", channels, zooms=0), [], []).detect_array(rgb)
    assert plain.scores.tolist() != pytest.approx(predicted.scores.tolist())
