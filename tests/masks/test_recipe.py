import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import spdl_d2
from spdl_d2.errors import SpdlError
from spdl_d2.masks.sam import Sam
from spdl_d2.masks.segmenter import Segmenter
from spdl_d2.runs.extents import read_extents
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import TINY, read_json, tiny_prior, write


def test_accurate_labels_have_masks_and_a_second_run_reuses_sams_work(
    toy, tiny_weights, tmp_path, monkeypatch
):
    given = [20, 10, 30, 40]
    coco = {
        "images": [{"id": 1, "file_name": "000.jpg", "width": 96, "height": 72}],
        "categories": [{"id": 1, "name": "bird"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": given}],
    }
    masks = [
        "SPDL.MASKS.WEIGHTS",
        tiny_weights,
        "SPDL.MASKS.INPUT_SIZE",
        64,
        "SPDL.MASKS.POINTS",
        4,
        "SPDL.OBJECTS.EXTENTS",
        [["bird", "whole"], ["cat", "part"]],
    ]
    options = {
        "tags": toy / "tags.csv",
        "boxes": write(tmp_path / "boxes.json", json.dumps(coco)),
        "config": "accurate",
        "settings": [*TINY, *masks, "SPDL.ITERATIONS", 0, "SPDL.INIT.MIN_STEPS", 2],
    }
    with tiny_prior():
        spdl_d2.train(toy / "JPEGImages", tmp_path / "run", **options)
    assert all("EXTENTS settled" in x.reason for x in read_extents(ModelFolder(tmp_path / "run")))
    spdl_d2.label(tmp_path / "run", tmp_path / "labels")
    exported = read_json(tmp_path / "labels/annotations.json")["annotations"]
    assert len(exported) >= 12 and all(item["segmentation"] for item in exported)
    assert [item["bbox"] for item in exported if item["image_id"] == 1] == [given]
    labels = ModelFolder(tmp_path / "run").read_boxes("labels.json")
    for found in labels:
        x, y, width, height = coco_mask.toBbox(list(found.masks)).T
        assert (np.c_[x, y] >= found.boxes[:, :2] - 1).all()
        assert (np.c_[x + width, y + height] <= found.boxes[:, 2:] + 1).all()

    rgb = np.zeros((72, 96, 3), np.uint8)
    masked = Segmenter.for_run(tmp_path / "run").add_masks(rgb, labels[0].plain(), 96, 72)
    assert masked.masks[0]["size"] == [72, 96]

    monkeypatch.delattr(Sam, "embed")
    monkeypatch.delattr(Sam, "from_points")
    with tiny_prior():
        spdl_d2.train(toy / "JPEGImages", tmp_path / "again", **options)
    assert read_json(tmp_path / "again/labels.json") == read_json(tmp_path / "run/labels.json")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("SPDL.MASKS.INPUT_SIZE", 500, "multiple of 32"),
        ("SPDL.FIRST_BOXES.METHOD", "crops", "needs SPDL.FIRST_BOXES.METHOD class_maps"),
        ("SPDL.MASKS.WEIGHTS", ".", "Cannot load the SAM 2 weights"),
    ],
)
def test_bad_settings_are_refused_before_any_work(toy, tmp_path, key, value, message):
    with pytest.raises(SpdlError, match=message):
        spdl_d2.train(
            toy / "JPEGImages", tmp_path / "run", config="accurate", settings=[key, value]
        )
    assert not (tmp_path / "run").exists()
