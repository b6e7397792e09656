from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import spdl_d2
from spdl_d2.errors import SpdlError
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions
from spdl_d2.readers.video import video_writer
from tests.readers.layouts import coco, lay_out, notes_of, read_table, tags_of

FIVE = [f"p/{name}.jpg" for name in "abcde"]


def write_clip(path, times, first=0):
    """Each frame is ten levels brighter than the one before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, video_writer(file, Fraction(10)) as add:
        for number, time in enumerate(times):
            add(time, np.full((32, 48, 3), first + 10 * number, np.uint8))


def latent(folder):
    return {x.name: [folder.classes[tag] for tag in x.latent_tags] for x in folder.records}


def test_a_tag_on_any_row_of_a_group_is_the_groups(tmp_path):
    rows = "image,event,tags\na.jpg,1,fox\nb.jpg,1,\nc.jpg,1,empty\nd.jpg,2,owl\ne.jpg,,fox\n"
    folder = read_table(tmp_path, rows, images=FIVE, group_column="event")
    assert list(tags_of(folder).values()) == [["fox"], ["fox"], [], ["owl"], ["fox"]]
    assert list(latent(folder).values()) == [["fox"], ["fox"], [], [], []]
    assert [x.group for x in folder.records] == ["1", "1", "1", "2", ""]
    with pytest.raises(SpdlError, match="no column 'burst'"):
        read_table(tmp_path, rows, images=FIVE, group_column="burst")


def test_two_columns_name_a_group_and_one_may_be_the_folder(tmp_path):
    rows = "image,site,event,tags\na.jpg,x,1,fox\nb.jpg,x,1,fox\na.jpg,y,1,owl\n"
    folder = read_table(
        tmp_path, rows, images="p/x/a.jpg p/x/b.jpg p/y/a.jpg", group_column="site,event"
    )
    assert latent(folder) == {"x/a.jpg": ["fox"], "x/b.jpg": ["fox"], "y/a.jpg": []}


def test_coco_camera_traps_name_their_sequences(tmp_path):
    content = coco({"a.jpg": ["fox"], "b.jpg": ["fox"], "c.jpg": ["owl"]})
    for image, sequence in zip(content["images"], [0, 0, 1], strict=True):
        image["seq_id"] = sequence
    folder = read_table(tmp_path, content, "t.json", group_column="seq_id")
    assert latent(folder) == {"a.jpg": ["fox"], "b.jpg": ["fox"], "c.jpg": []}
    with pytest.raises(SpdlError, match="names no group under 'event'"):
        read_table(tmp_path, content, "t.json", group_column="event")


def test_a_group_with_a_frame_in_another_split_is_not_trained_on(tmp_path):
    rows = "image,event,tags,split\na.jpg,1,fox,train\nb.jpg,1,fox,val\nc.jpg,2,owl,train\n"
    assert tags_of(read_table(tmp_path, rows, group_column="event")) == {"c.jpg": ["owl"]}
    rows = "image,event,tags\na.jpg,1,fox\nb.jpg,1,fox\nc.jpg,2,owl\n"
    root = lay_out(tmp_path / "other", "a.jpg held/b.jpg c.jpg", {"tags.csv": rows})
    folder = read_tagged_folder(root, None, TagOptions(group_column="event"), val=root / "held")
    assert tags_of(folder) == {"c.jpg": ["owl"]} and not folder.skipped


def test_frames_are_taken_by_their_time_and_within_the_limit(tmp_path):
    write_clip(tmp_path / "fox/1.mp4", [0, 0.1, 0.2, 0.3, 0.4, 0.5, 1.5, 1.6, 2.5, 2.9])
    write_clip(tmp_path / "empty/2.mp4", [0, 0.1], first=150)
    folder = read_tagged_folder(tmp_path, options=TagOptions(frames_per_clip=3))
    assert latent(folder) == {
        **{f"empty/2.mp4_{x:06}.jpg": [] for x in (0, 1)},
        **{f"fox/1.mp4_{x:06}.jpg": ["fox"] for x in (0, 6, 8)},
    }
    levels = [np.mean(Image.open(x.file_name)) for x in folder.records]
    assert levels == pytest.approx([150, 160, 0, 60, 80], abs=3)
    assert folder.negatives == 2 and folder.unmentioned == 0
    assert "2 video(s) give 5 frames" in notes_of(folder)


@pytest.mark.parametrize("rows", ["video,tags\n1,fox\n", "1.mp4,fox\n", "file,tags\n1.MP4,fox\n"])
def test_a_table_names_videos_as_it_names_images(tmp_path, rows):
    write_clip(tmp_path / "p/1.mp4", [0, 0.1])
    write_clip(tmp_path / "p/2.mp4", [0, 0.1], first=100)
    folder = read_table(tmp_path, rows, images="")
    assert latent(folder) == {"1.mp4_000000.jpg": ["fox"], "1.mp4_000001.jpg": ["fox"]}
    assert folder.unmentioned == 1
    both = read_tagged_folder(tmp_path / "p", tmp_path / "t.csv", untagged=tmp_path / "p")
    assert [(x.group, x.unknown) for x in both.records[2:]] == [("2.mp4", (0,))] * 2
    assert both.unmentioned == 0


def test_boxes_name_a_videos_frames(tmp_path):
    write_clip(tmp_path / "p/fox/1.mp4", [0, 0.1])
    boxes = coco({"fox/1.mp4_000001.jpg": [("fox", [1, 2, 9, 9])]}, size=(48, 32))
    lay_out(tmp_path, "", {"boxes.json": boxes})
    plain, boxed = read_tagged_folder(tmp_path / "p", boxes=tmp_path / "boxes.json").records
    assert plain.latent_tags == [0] and boxed.verified.boxes.tolist() == [[1, 2, 10, 11]]


def test_no_video_vanishes_and_no_stray_one_becomes_a_class(tmp_path):
    lay_out(tmp_path, "fox/a.jpg owl/b.jpg", {"owl/broken.mov": b"no film"})
    for name in ("fox/a.mp4", "videos/c.mp4"):
        write_clip(tmp_path / name, [0, 0.1])
    summary = spdl_d2.check(tmp_path)
    assert summary["classes"] == {"fox": 1, "owl": 1} and summary["unmentioned"] == 2
    assert [x["file"] for x in summary["skipped"]] == ["owl/broken.mov"]
    assert "are left out: 'fox/a.mp4', 'videos/c.mp4'" in " ".join(summary["notes"])


def test_a_video_is_no_background_of_a_yolo_set(tmp_path):
    files = {"labels/a.txt": "0 0.5 0.5 0.2 0.2", "classes.txt": "fox"}
    write_clip(lay_out(tmp_path, "images/a.jpg", files) / "images/demo.mp4", [0, 0.1])
    assert tags_of(read_tagged_folder(tmp_path)) == {"images/a.jpg": ["fox"]}
