"""`predict` on images, around the stand-in detector of `scenes`."""

import resource
import signal

import pytest
from PIL import Image
from pycocotools.coco import COCO

from spdl_d2 import SpdlError, predict
from tests.export.conftest import STORED_RUN, encode, files_in, read_csv
from tests.export.scenes import scene, write_clip
from tests.helpers import read_json, write


def press_ctrl_c():
    raise KeyboardInterrupt


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(20):
        Image.fromarray(scene(index)).save(tmp_path / f"photos/{index:02}.png")
    return tmp_path / "photos"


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


def test_a_full_disk_at_the_start_gets_a_message(detector, photos, tmp_path):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(SpdlError, match="Free some space"):
            predict(STORED_RUN, photos, tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert predict(STORED_RUN, photos, tmp_path / "out").boxes == 20


def test_the_other_pages_of_a_tiff_are_told_of(detector, tmp_path):
    pages = [Image.fromarray(scene(index)) for index in range(3)]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    (skipped,) = predict(STORED_RUN, tmp_path / "stack.tif", tmp_path / "out").skipped
    assert skipped["file"] == "part of stack.tif" and "3 pages" in skipped["reason"]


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


def test_scores_has_a_row_for_each_image_and_video_even_below_the_threshold(detector, tmp_path):
    (tmp_path / "card").mkdir()
    for name, level in (("bright", 255), ("dim", 153), ("empty", 0)):
        Image.fromarray(scene(0) // 255 * level).save(tmp_path / f"card/{name}.png")
    write_clip(
        tmp_path / "card/clip.mov", [scene(0) // 255 * x for x in (0, 204, 153)], "png", "rgb24"
    )
    result = predict(STORED_RUN, tmp_path / "card", tmp_path / "out", format="scores")
    assert read_csv(result.files[0]) == [
        ["image", "spot", "found"],
        ["bright.png", "1.0000", "spot"],
        ["dim.png", "0.6000", ""],
        ["empty.png", "0.0000", ""],
        ["clip.mov", "0.8000", "spot"],
    ]
