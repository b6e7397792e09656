import json

import numpy as np
import pytest
import torch
from PIL import Image

from spdl_d2 import Predictor, SpdlError
from tests.helpers import ROOT, read_json

STORED = ROOT / "tests/stored/format1"
IMAGE = STORED / "picture.png"


@pytest.fixture(scope="module")
def predictor():
    return Predictor(STORED / "run", min_score=0)


def assert_all_alike(results):
    for found in results:
        assert len(found) and found.image_size == results[0].image_size
        torch.testing.assert_close(found.scores, results[0].scores)
        torch.testing.assert_close(found.pred_boxes.tensor, results[0].pred_boxes.tensor)


def test_paths_arrays_and_pil_images_are_alike(predictor):
    image = Image.open(IMAGE).convert("RGB")
    sideways = image.transpose(Image.Transpose.ROTATE_90)
    sideways.getexif()[0x0112] = 6
    bgr = np.asarray(image)[..., ::-1]
    assert_all_alike([predictor(IMAGE), *predictor([str(IMAGE), image, sideways, bgr])])
    assert predictor([]) == []


def test_bytes_and_four_channels_are_read_like_their_file(predictor, tmp_path):
    rgba = np.array(Image.open(IMAGE).convert("RGBA"))
    grab = rgba[..., [2, 1, 0, 3]] * np.uint8([1, 1, 1, 0])
    assert_all_alike(predictor([IMAGE, IMAGE.read_bytes(), grab]))
    rgba[:30, :, 3] = 0
    Image.fromarray(rgba).save(tmp_path / "clear.png")
    assert_all_alike(predictor([tmp_path / "clear.png", rgba[..., [2, 1, 0, 3]]]))
    with pytest.raises(SpdlError, match="in these bytes"):
        predictor(b"no image")


def test_tracked_frames_reach_rows_and_supervision():
    predictor = Predictor(STORED / "run", min_score=0, max_objects=2)
    first, second = predictor.track(iter([IMAGE, IMAGE]))
    assert first.track_ids.tolist() == [x["track_id"] for x in predictor.rows(second)] == [1, 2]
    detections = predictor.to_supervision(second)
    assert detections.tracker_id.tolist() == [1, 2]
    assert detections["class_name"].tolist() == [x["class"] for x in predictor.rows(second)]
    assert np.array_equal(detections.xyxy, second.pred_boxes.tensor)
    assert len(predictor.to_supervision(second[:0])) == 0


def test_a_grey_array_is_a_grey_image(predictor):
    grey = Image.open(IMAGE).convert("L")
    array = np.asarray(grey)
    assert_all_alike(predictor([grey, array, array[..., None], np.dstack([array] * 3)]))


@pytest.mark.parametrize(
    "image", [None, np.zeros((4, 4)), np.zeros((0, 4), np.uint8), np.zeros((3, 8, 8), np.uint8)]
)
def test_anything_else_is_refused(predictor, image):
    with pytest.raises(SpdlError, match="Expected"):
        predictor(image)


def test_detections_become_rows_and_a_drawing(predictor):
    found = predictor(IMAGE)[:1]
    (row,) = json.loads(json.dumps(predictor.rows(found)))
    corners = [row[key] for key in ("xmin", "ymin", "xmax", "ymax")]
    assert (corners, row["score"]) == (found.pred_boxes.tensor[0].tolist(), found.scores.item())
    assert row["class"] == read_json(STORED / "run/classes.json")["names"][found.pred_classes]
    plain, drawn = (np.asarray(predictor.draw(IMAGE, x)) for x in (found[:0], found))
    assert (plain == np.asarray(Image.open(IMAGE).convert("RGB"))).all() and (drawn != plain).any()
