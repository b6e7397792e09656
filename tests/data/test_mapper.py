import numpy as np
import pytest
import torch
from detectron2.data import transforms as T
from detectron2.structures import BoxMode
from PIL import Image

from spdl_d2 import PseudoBoxMapper
from spdl_d2.config_files import load_config

BOX = [10, 10, 40, 30]  # On an image of 80 by 60, whose input has 8 by 6 cells of 14 pixels.


@pytest.fixture
def entry(tmp_path):
    """The box is white in the image, and 1 in the features."""
    pixels, features = np.zeros((60, 80, 3), np.uint8), torch.zeros(1, 6, 8)
    pixels[10:30, 10:40], features[:, 1:3, 1:4] = 255, 1
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return {
        "file_name": str(tmp_path / "a.png"),
        "width": 80,
        "height": 60,
        "features": {"tokens": features},
        "annotations": [{"bbox": BOX, "bbox_mode": BoxMode.XYXY_ABS, "category_id": 1}],
        "proposal_boxes": np.array([BOX], np.float32),
        "proposal_objectness_logits": np.zeros(1, np.float32),
        "proposal_bbox_mode": BoxMode.XYXY_ABS,
    }


def mapper(*settings, **options):
    return PseudoBoxMapper(
        load_config("sp_voc07", ["SPDL.PATCHES", 48, *settings]), True, **options
    )


def extent(mask):
    rows, columns = np.nonzero(mask.numpy())
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize(
    ("flip", "corners"),
    [("none", {(1, 1)}), ("horizontal", {(1, 1), (4, 1)}), ("vertical", {(1, 1), (1, 3)})],
)
def test_targets_and_proposals_flip_with_the_features(entry, flip, corners):
    np.random.seed(0)
    seen = set()
    for mapped in map(mapper("INPUT.RANDOM_FLIP", flip), [entry] * 12):
        cells = extent(mapped["features"]["tokens"][0])
        np.testing.assert_allclose(mapped["instances"].gt_boxes.tensor[0], 14 * cells, atol=1e-3)
        np.testing.assert_allclose(
            mapped["proposals"].proposal_boxes.tensor[0], 14 * cells, atol=1e-3
        )
        assert "image" not in mapped
        seen.add(tuple(cells[:2].tolist()))
    assert seen == corners


@pytest.mark.parametrize(
    ("settings", "options", "size"),
    [
        (
            [
                "INPUT.CROP.ENABLED",
                True,
                "INPUT.CROP.TYPE",
                "absolute",
                "INPUT.CROP.SIZE",
                [55, 55],
            ],
            {},
            (98, 98),
        ),
        (["SPDL.PATCHES", 0, "INPUT.MIN_SIZE_TRAIN", (90,)], {}, (90, 120)),
        ([], {"augmentations": [T.RandomRotation([90], sample_style="choice")]}, (112, 84)),
    ],
)
def test_other_augmentations_give_pixels_that_the_targets_fit(entry, settings, options, size):
    np.random.seed(0)
    mapped = mapper(*settings, **options)(entry)
    assert "features" not in mapped and mapped["image"].shape[1:] == size
    np.testing.assert_allclose(
        mapped["instances"].gt_boxes.tensor[0], extent(mapped["image"][0] > 127), atol=1.5
    )
