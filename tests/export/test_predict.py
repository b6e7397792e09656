"""`predict` around a stand-in detector, which boxes an image's bright pixels."""

import csv
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

from spdl_d2 import ScoredBoxes, SpdlError, predict
from spdl_d2.readers.images import read_image
from tests.export.conftest import STORED_RUN, encode, files_in
from tests.helpers import read_json, write


class BrightSpot:
    device, classes = torch.device("cpu"), ["spot"]

    def __init__(self):
        self.calls, self.before_call, self._mutex = 0, {}, threading.Lock()

    def __call__(self, image):
        with self._mutex:
            self.calls += 1
            self.before_call.pop(self.calls, lambda: None)()
        pixels = image if isinstance(image, np.ndarray) else read_image(image)
        rows, columns = np.nonzero(pixels[..., 1] > 128)
        box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        return ScoredBoxes([box], [0], [0.5]).to_instances(*pixels.shape[:2])


def press_ctrl_c():
    raise KeyboardInterrupt


@pytest.fixture
def detector(monkeypatch):
    detector = BrightSpot()
    monkeypatch.setattr("spdl_d2.api.predict.Predictor", lambda *args, **options: detector)
    return detector


def scene(index):
    """64 x 48, with a square that moves 2 pixels a step."""
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[8:24, 2 * index : 2 * index + 16] = 255
    return pixels


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(20):
        Image.fromarray(scene(index)).save(tmp_path / f"photos/{index:02}.png")
    return tmp_path / "photos"


def write_clip(path, rotation=0, codec="mpeg4", pixels="yuv420p"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, Fraction(10), width=64, height=48, pix_fmt=pixels)
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(20):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene(index), format="rgb24")))
        container.mux(stream.encode())
    return path


def lefts(out):
    return [item["bbox"][0] for item in read_json(out / "annotations.json")["annotations"]]


def test_one_image(detector, photos, tmp_path, spdl):
    printed = spdl("predict", STORED_RUN, photos / "03.png", "--out", tmp_path / "out", "--draw")
    assert "1 boxes on 1 images" in printed and lefts(tmp_path / "out") == [6]
    assert files_in(tmp_path / "out/drawn") == ["03.png.jpg"]


def test_images_that_vanish_or_cannot_be_read_are_skipped_and_named(detector, photos, tmp_path):
    write(photos / "05.png", "not an image")
    detector.before_call[1] = (photos / "19.png").unlink
    result = predict(STORED_RUN, photos, tmp_path / "out")
    assert [item["file"] for item in result.skipped] == ["05.png", "19.png"]
    assert lefts(result.out) == [2 * index for index in range(19) if index != 5]


@pytest.mark.parametrize("kind", ["folder", "video"])
def test_it_continues_where_it_was_stopped(detector, photos, tmp_path, kind):
    source = photos if kind == "folder" else write_clip(tmp_path / "clip.mp4")
    detector.before_call[15] = press_ctrl_c
    with pytest.raises(KeyboardInterrupt):
        predict(STORED_RUN, source, tmp_path / "out")
    detector.calls = 0
    out = predict(STORED_RUN, source, tmp_path / "out").out
    assert detector.calls <= 10 and lefts(out) == list(range(0, 40, 2))
    assert [path.name for path in out.glob(".*")] == [".spdl-export"]


@pytest.mark.parametrize("change", ["image", "option", "damage"])
def test_saved_detections_are_not_used_after_a_change(detector, photos, tmp_path, change):
    detector.before_call[15] = press_ctrl_c
    with pytest.raises(KeyboardInterrupt):
        predict(STORED_RUN, photos, tmp_path / "out")
    detector.calls = 0
    if change == "image":
        Image.fromarray(scene(7)).save(photos / "00.png")
        assert lefts(predict(STORED_RUN, photos, tmp_path / "out").out)[0] == 14
        return
    if change == "damage":
        write(tmp_path / "out/.spdl-predict.sqlite", "cut short" * 100)
    predict(STORED_RUN, photos, tmp_path / "out", min_score=0.1 if change == "option" else None)
    assert detector.calls == 20


def test_out_is_checked_before_any_detection(detector, photos, tmp_path):
    write(tmp_path / "out/labels/19.txt", "mine")
    for out in (tmp_path / "out", photos / "00.png"):
        with pytest.raises(SpdlError, match=r"someone else|it is a file"):
            predict(STORED_RUN, photos, out, format="yolo")
    assert detector.calls == 0


def test_a_video_gives_boxes_by_frame_and_time_and_a_drawn_video(detector, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4")
    out = predict(STORED_RUN, clip, tmp_path / "out", format="csv", stride=6, draw=True).out
    rows = csv.DictReader((out / "boxes.csv").read_text().splitlines())
    read = [(int(row["frame"]), float(row["time"]), float(row["xmin"])) for row in rows]
    assert read == [(0, 0, 0), (6, 0.6, 12), (12, 1.2, 24), (18, 1.8, 36)]
    player, times = cv2.VideoCapture(str(out / "drawn/clip.mp4")), []
    while (frame := player.read()[1]) is not None:
        times.append(round(player.get(cv2.CAP_PROP_POS_MSEC)))
        assert frame.shape == (48, 64, 3) and np.ptp(frame, axis=2).max() > 100  # Has colour.
    assert times == [0, 600, 1200, 1800]


def test_frames_are_exported_turned_as_a_player_shows_them(detector, tmp_path):
    clip = write_clip(tmp_path / "clip.mov", rotation=-90)
    out = predict(STORED_RUN, clip, tmp_path / "out", format="yolo", stride=10).out
    assert files_in(out / "images") == ["clip_000000.jpg", "clip_000010.jpg"]
    played = cv2.VideoCapture(str(clip)).read()[1]
    exported = cv2.imread(str(out / "images/clip_000000.jpg"))
    assert exported.shape == (64, 48, 3) and cv2.absdiff(played, exported).mean() < 3


@pytest.mark.parametrize("name", ["clip.avi", "clip.ts", "clip.mkv"])
def test_times_count_from_the_first_frame_in_any_container(detector, tmp_path, name):
    clip = write_clip(tmp_path / name, codec="libx264")
    images = read_json(predict(STORED_RUN, clip, tmp_path / "out").files[0])["images"]
    assert [(x["frame"], x["time"]) for x in images] == [(x, x / 10) for x in range(20)]


def test_a_damaged_frame_is_left_out_and_reported(detector, tmp_path):
    clip = write_clip(tmp_path / "clip.mov", codec="png", pixels="rgb24")
    parts = clip.read_bytes().split(b"\x89PNG")
    write(clip, b"\x89PNG".join(parts[:6]) + b"junk" + b"\x89PNG".join(parts[6:]))
    result = predict(STORED_RUN, clip, tmp_path / "out")
    assert result.skipped[0]["reason"] == "1 of its frames cannot be decoded"
    images = read_json(result.files[0])["images"]
    assert [(x["frame"], x["time"]) for x in images[4:6]] == [(4, 0.4), (6, 0.6)]


def test_masks_are_added_and_survive_being_saved(detector, photos, tmp_path, monkeypatch):
    class Threshold:
        def add_masks(self, rgb, found, width, height):
            return found.with_fields(masks=[encode(rgb[..., 0] > 128)])

    monkeypatch.setattr("spdl_d2.masks.segmenter.Segmenter.for_run", lambda *args: Threshold())
    coco = COCO(predict(STORED_RUN, photos / "03.png", tmp_path / "out", masks=True).files[0])
    assert (coco.annToMask(coco.anns[1]) == (scene(3)[..., 0] > 0)).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gone.mp4", {}, "does not exist"),
        ("bad.mp4", {}, r"Cannot read the video .*bad\.mp4"),
        ("bad.jpg", {}, r"Cannot read .*bad\.jpg"),
        ("bad.txt", {}, "not named like an image"),
        ("bad.jpg", {"stride": 2}, "is for videos"),
        ("bad.mp4", {"stride": 0}, "at least 1"),
        ("bad.jpg", {"format": "tfrecord"}, "choose from"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_folder(detector, tmp_path, name, options, message):
    if name.startswith("bad"):
        write(tmp_path / name, "something else")
    with pytest.raises(SpdlError, match=message):
        predict(STORED_RUN, tmp_path / name, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
