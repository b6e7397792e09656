import numpy as np
import pytest
from PIL import ExifTags, Image

import spdl_d2
from spdl_d2.errors import SpdlError
from spdl_d2.export.exporter import Exporter
from spdl_d2.export.folder import ExportFolder
from spdl_d2.export.labelled import LabelledImage, LabelledSet
from spdl_d2.structures.boxes import ScoredBoxes
from tests.export.conftest import STORED_RUN, read_csv
from tests.export.scenes import write_clip
from tests.helpers import ROOT, read_json


def spots(count):
    """64 x 48, with squares of 16 pixels from the left."""
    pixels = np.zeros((48, 64, 3), np.uint8)
    for place in range(count):
        pixels[8:24, 32 * place : 32 * place + 16] = 255
    return pixels


def write_photo(path, count, time=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if time:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:06 {time}"
    Image.fromarray(spots(count)).save(path, exif=exif, quality=95)


def test_an_event_is_a_series_of_one_camera_and_counts_the_most_seen_at_once(detector, tmp_path):
    card = tmp_path / "card"
    for name, count, time in [
        ("a/1.jpg", 1, "21:00:00"),
        ("a/2.jpg", 1, "21:05:00"),
        ("a/3.jpg", 2, "21:00:50"),
        ("a/4.jpg", 0, "21:01:40"),
        ("a/5.jpg", 1, None),
        ("b/1.jpg", 0, "21:05:01"),
    ]:
        write_photo(card / name, count, time)
    write_clip(card / "c/1.mp4", [spots(1)] * 5 + [spots(0)] * 40 + [spots(1)] * 5)
    spdl_d2.predict(STORED_RUN, card, tmp_path / "out", format="counts", events=60)
    assert read_csv(tmp_path / "out/counts.csv") == [
        ["event", "images", "spot", "captured"],
        ["a/5.jpg", "1", "1", ""],
        ["a/1.jpg", "3", "2", "2024-05-06T21:00:00"],
        ["a/2.jpg", "1", "1", "2024-05-06T21:05:00"],
        ["b/1.jpg", "1", "0", "2024-05-06T21:05:01"],
        ["c/1.mp4", "50", "1", ""],
    ]
    with pytest.raises(SpdlError, match="--events goes with --format counts"):
        spdl_d2.predict(STORED_RUN, card, tmp_path / "other", events=60)


def test_a_runs_groups_are_its_events(tmp_path):
    images = [
        LabelledImage(
            f"{x}.jpg", str(x), 9, 9, ScoredBoxes([[0, 0, 5, 5]] * n, [0] * n, [1] * n), group=y
        )
        for x, (y, n) in enumerate([("=1", 1), ("2", 0), ("=1", 3)])
    ]
    with ExportFolder(tmp_path) as folder:
        Exporter(folder, "counts", events=0).write(LabelledSet(["event"], lambda: images))
    assert read_csv(tmp_path / "counts.csv") == [
        ["event", "images", "event (class)"],
        ["'=1", "2", "3"],
        ["2", "1", "0"],
    ]


def test_a_count_that_reached_the_limit_is_marked(tmp_path):
    photo = ROOT / "tests/stored/format1/picture.png"
    for limit, ending in [(2, ["at_limit", "1"]), (10_000, [])]:
        options = {"format": "counts", "min_score": 0, "max_objects": limit}
        spdl_d2.predict(STORED_RUN, photo, tmp_path, **options)
        assert [x for row in read_csv(tmp_path / "counts.csv") for x in row[3:]] == ending


def test_megadetectors_file_has_photos_and_videos_and_is_read_as_a_models(detector, tmp_path):
    card, file = tmp_path / "card", tmp_path / "out/megadetector.json"
    write_photo(card / "a/1.png", 1)
    write_photo(card / "a/2.png", 0)
    write_clip(card / "3.mp4", [spots(0), spots(0), spots(1)])
    spdl_d2.predict(STORED_RUN, card, file.parent, format="megadetector", stride=2)
    content = read_json(file)
    box = {"category": "1", "conf": pytest.approx(1, abs=0.02), "bbox": [0, 0.1667, 0.25, 0.3333]}
    assert content["detection_categories"] == {"1": "spot"}
    assert content["images"] == [
        {"file": "a/1.png", "detections": [box]},
        {"file": "a/2.png", "detections": []},
        {
            "file": "3.mp4",
            "detections": [box | {"frame_number": 2}],
            "frame_rate": 10,
            "frames_processed": [0, 2],
        },
    ]
    summary = spdl_d2.check(card, tags=file)
    assert summary["negatives"] == 1 and summary["classes"]["spot"] >= 3
    with pytest.raises(SpdlError, match="--accept-predictions"):
        spdl_d2.check(card, tags=file, boxes=file)
