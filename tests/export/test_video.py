"""Videos: their frames as a player shows them, their tracks, and their summaries."""

import struct
import xml.etree.ElementTree as ET
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from spdl_d2 import ScoredBoxes, predict
from spdl_d2.export.labelled import LabelledImage
from spdl_d2.export.tracks import sightings, tracked
from spdl_d2.readers.video import Video, video_writer
from tests.export.conftest import STORED_RUN, files_in, read_csv
from tests.export.scenes import scene, write_clip
from tests.helpers import read_json, write


def first_frame(path):
    return next(Video(path, "clip").frames()).rgb().astype(int)


def test_a_video_gives_boxes_by_frame_and_time_and_a_drawn_video(detector, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4")
    out = predict(STORED_RUN, clip, tmp_path / "out", format="csv", stride=6, draw=True).out
    header, *rows = read_csv(out / "boxes.csv")
    columns = [header.index(name) for name in ("frame", "time", "xmin", "track_id")]
    read = [[float(row[column]) for column in columns] for row in rows]
    assert read == [[0, 0, 0, 1], [6, 0.6, 12, 1], [12, 1.2, 24, 1], [18, 1.8, 36, 1]]
    player, times = cv2.VideoCapture(str(out / "drawn/clip.mp4")), []
    while (frame := player.read()[1]) is not None:
        times.append(round(player.get(cv2.CAP_PROP_POS_MSEC)))
        assert frame.shape == (48, 64, 3) and np.ptp(frame, axis=2).max() > 100  # Has colour.
    assert times == [0, 600, 1200, 1800]


@pytest.mark.parametrize(
    ("matrix", "turn"),  # a, b, c and d of MP4's matrix, which takes (p, q) to (ap + cq, bp + dq).
    [
        ((-1, 0, 0, 1), "FLIP_LEFT_RIGHT"),
        ((1, 0, 0, -1), "FLIP_TOP_BOTTOM"),
        ((-1, 0, 0, -1), "ROTATE_180"),
        ((0, 1, -1, 0), "ROTATE_270"),
        ((0, -1, 1, 0), "ROTATE_90"),
        ((0, 1, 1, 0), "TRANSPOSE"),
        ((0, -1, -1, 0), "TRANSVERSE"),
    ],
)
def test_frames_are_turned_and_mirrored_as_a_player_shows_them(tmp_path, matrix, turn):
    data = bytearray(write_clip(tmp_path / "clip.mp4", [scene(2)]).read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    shown = first_frame(write(tmp_path / "turned.mp4", bytes(data)))
    assert np.abs(shown - Image.fromarray(scene(2)).transpose(Image.Transpose[turn])).mean() < 3
    if turn == "ROTATE_270":  # As phones film upright. OpenCV heeds turns, but no mirrors.
        assert np.abs(shown - cv2.VideoCapture(str(tmp_path / "turned.mp4")).read()[1]).mean() < 3


def test_wide_pixels_are_stretched(tmp_path):
    def widen(container, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert first_frame(write_clip(tmp_path / "clip.mp4", set_up=widen)).shape == (48, 96, 3)


# Y, Cb and Cr of the colour (200, 40, 40), from the equations of the two standards.
BT_709, BT_601 = (80, 112, 198), (91, 104, 198)


@pytest.mark.parametrize(
    ("size", "tag", "stored"),
    [
        ((1280, 720), 2, BT_709),
        ((720, 576), 2, BT_601),
        ((1280, 720), 6, BT_601),
        ((64, 48), 1, BT_709),
    ],
)
def test_colours_follow_the_tag_or_else_the_size(tmp_path, size, tag, stored):
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, width=size[0], height=size[1])
        frame = av.VideoFrame(*size, "yuv420p")
        stream.codec_context.colorspace = frame.colorspace = tag
        for plane, value in zip(frame.planes, stored, strict=True):
            plane.update(bytes([value]) * plane.buffer_size)
        container.mux([*stream.encode(frame), *stream.encode()])
    rgb = first_frame(tmp_path / "clip.mp4")
    assert np.abs(rgb[9, 9] - (200, 40, 40)).max() <= 4
    with (tmp_path / "drawn.mp4").open("wb") as file, video_writer(file, Fraction(10)) as add:
        add(0, rgb.astype(np.uint8))
    assert np.abs(first_frame(tmp_path / "drawn.mp4")[9, 9] - rgb[9, 9]).max() <= 4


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


def write_visits(path, milliseconds, shown):
    """Frames at these times, with a square if they are `shown`. The header says 1,000 a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 1000, width=64, height=48, pix_fmt="bgr0")
        for time in milliseconds:
            frame = av.VideoFrame.from_ndarray(scene(3) * np.uint8(shown(time)), format="rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("milliseconds", "count"),
    [
        (range(0, 12000, 200), 3),
        ([x for x in range(0, 12000, 200) if x % 4000 < 1000], 3),  # Filmed only in motion.
        (range(0, 40000, 4000), 1),  # A time-lapse of one object.
    ],
)
def test_tracks_go_by_the_frames_times_and_not_by_the_header(
    detector, tmp_path, milliseconds, count
):
    clip = write_visits(tmp_path / "clip.mkv", milliseconds, lambda time: time % 4000 < 1000)
    assert Video(clip, "clip").rate == 1000
    result = predict(STORED_RUN, clip, tmp_path / "out", format="counts")
    assert read_csv(result.files[0])[1] == ["clip.mkv", str(count)] and not result.skipped


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_the_film_is_read_and_not_a_picture_before_it(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        cover = container.add_stream("mjpeg", 10, width=16, height=16, pix_fmt="yuvj420p")
        film = container.add_stream("mpeg4", 10, width=64, height=48)
        for stream, count in ((cover, 1), (film, 4)):
            for index in range(count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(scene(index), "rgb24")))
            container.mux(stream.encode())
    assert [x.rgb().shape for x in Video(tmp_path / name, "clip").frames()] == [(48, 64, 3)] * 4


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi", "clip.flv"])
def test_a_file_that_is_cut_short_is_named_but_not_one_with_longer_sound(detector, tmp_path, name):
    noise = np.random.default_rng(0).integers(128, size=(20, 48, 64, 3), dtype=np.uint8)
    header_first = {"movflags": "faststart"} if name.endswith("mp4") else {}
    with av.open(str(tmp_path / name), "w", options=header_first) as container:
        film = container.add_stream("libx264", 10, width=64, height=48)
        sound = container.add_stream("aac", 8000, layout="mono")
        for pixels in noise:
            container.mux(film.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*film.encode(), *sound.encode(silence), *sound.encode()])
    whole = predict(STORED_RUN, tmp_path / name, tmp_path / "out")
    assert (whole.frames, whole.skipped) == (20, [])
    data = (tmp_path / name).read_bytes()
    cut = predict(STORED_RUN, write(tmp_path / name, data[: len(data) * 2 // 3]), tmp_path / "out")
    assert 0 < cut.frames < 20 and "cut short" in cut.skipped[0]["reason"]


def test_an_odd_file_does_not_end_the_others(detector, tmp_path):
    def in_ycgco(container, stream):
        stream.codec_context.colorspace = 8

    def with_title(container, stream):
        container.metadata["title"] = "cafe"

    write_clip(tmp_path / "card/colours.mkv", codec="libx264", set_up=in_ycgco)
    titled = write_clip(tmp_path / "card/titled.avi", set_up=with_title)
    write(titled, titled.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    result = predict(STORED_RUN, tmp_path / "card", tmp_path / "out", draw=True)
    assert result.frames == 20 and [x["file"] for x in result.skipped] == ["colours.mkv"]


def frames_of(boxes_at, count):
    """10 a second. `boxes_at` gives a frame's (left, top, class) of squares of 20 pixels."""
    for number in range(count):
        squares = boxes_at(number)
        boxes = [[x, y, x + 20, y + 20] for x, y, _ in squares]
        found = ScoredBoxes(boxes, [label for *_, label in squares], [0.5] * len(boxes))
        yield LabelledImage("", "", 999, 999, found, video="v", frame=number, time=number / 10)


def test_objects_keep_their_ids_when_they_cross_and_when_they_are_missed():
    def squares(n):
        return [(6 * n, 50, 0), (240 - 6 * n, 56, 0), *([] if 2 <= n < 15 else [(120, 50, 1)])]

    ids = [frame.track_ids.tolist() for frame in tracked(frames_of(squares, 40))]
    assert {tuple(x) for x in ids} == {(1, 2, 3), (1, 2)}


def test_a_flicker_is_not_counted_but_a_later_visit_is():
    def squares(n):
        return [(50, 50, 0)] * (n < 10 or n >= 90) + [(500, 500, 0)] * (n == 40)

    (seen,) = sightings(tracked(frames_of(squares, 100))).values()
    assert (list(seen.objects), seen.most_at_once, seen.first, seen.last) == ([1, 3], 1, 0, 9.9)


@pytest.fixture
def card(tmp_path):
    """A photo, a clip of two visitors, an empty clip of the same name, and a broken one."""
    frames = [scene(index) // 4 * 3 * (index >= 3) for index in range(20)]
    frames[5] = scene(5)
    for frame in frames[10:15]:
        frame[32:48, 48:64] = 160

    def date(container, stream):
        container.metadata["creation_time"] = "2024-05-06T07:08:09Z"

    write_clip(tmp_path / "card/a/gate.mov", frames, "png", "rgb24", date)
    write_clip(tmp_path / "card/gate.mp4", [scene(0) * 0] * 5)
    write(tmp_path / "card/broken.mp4", "cut short")
    Image.fromarray(scene(0)).save(tmp_path / "card/gate_000000.jpg")
    return tmp_path / "card"


def test_each_video_in_a_folder_is_summarised_and_each_visitor_counts_once(
    detector, card, tmp_path
):
    result = predict(STORED_RUN, card, tmp_path / "out", format="counts", crops=True)
    assert [item["file"] for item in result.skipped] == ["broken.mp4"]
    assert read_csv(result.out / "counts.csv") == [
        ["image", "spot", "captured"],
        ["gate_000000.jpg", "1", ""],
        ["a/gate.mov", "2", "2024-05-06T07:08:09+00:00"],
        ["gate.mp4", "0", ""],
    ]
    assert (result.out / "videos.csv").read_text().splitlines() == [
        "video,class,count,first_seen,last_seen,most_at_once,best_frame,best_time,best_score",
        "a/gate.mov,spot,2,0.3,1.9,2,5,0.5,1.0000",
        "gate.mp4,,0,,,0,,,",
    ]
    crops = ["a/gate_000005_1.jpg", "a/gate_000010_2.jpg", "gate_000000_1.jpg"]
    assert files_in(result.out / "crops/spot") == crops


def test_track_ids_reach_the_formats_and_no_video_is_split(detector, card, tmp_path, spdl):
    out = tmp_path / "out"
    for kind in ("coco", "voc", "label-studio", "yolo"):
        printed = spdl("predict", STORED_RUN, card, "--out", out, "--format", kind, "--stride", 2)
    assert "12 boxes on 1 images and 13 frames of 2 videos" in printed
    assert {x.get("track_id") for x in read_json(out / "annotations.json")["annotations"]} == {
        None,
        1,
        2,
    }
    tracks = ET.parse(out / "Annotations/a/gate_000010.xml").iter("track_id")
    assert [x.text for x in tracks] == ["1", "2"] and "track 2" in (out / "tasks.json").read_text()
    assert len(files_in(out / "images")) == len(files_in(out / "labels")) == 14
    sides = [(out / name).read_text() for name in ("train.txt", "val.txt")]
    assert [[video in side for side in sides] for video in ("a/gate_", "gate-")] == [
        [True, False],
        [False, True],
    ]


def test_of_a_lone_video_the_end_is_held_out(detector, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4")
    out = predict(STORED_RUN, clip, tmp_path / "out", format="yolo", stride=2).out
    assert (out / "val.txt").read_text() == "./images/clip_000016.jpg\n./images/clip_000018.jpg\n"
