import shutil

import numpy as np
import pytest
from PIL import Image

from spdl_d2 import SpdlError, label
from spdl_d2.runs.corrections import corrected_labels, verified_names
from spdl_d2.runs.run import open_model
from spdl_d2.runs.streaming import stream_corrected
from tests.export.conftest import STORED_RUN, files_in
from tests.helpers import ROOT, read_json, write, write_image


@pytest.fixture
def moved(tmp_path):
    """Images under the names of the stored run's own, which are not where it says they are."""
    for index in range(4):
        write_image(tmp_path / f"moved/{index:03}.jpg", (96, 72))
    return tmp_path / "moved"


def test_moved_images_can_be_pointed_to_again(moved, tmp_path, spdl):
    for option in ("--draw", "--crops", "--format=yolo", "--format=label-studio"):
        with pytest.raises(SystemExit, match="--images"):
            spdl("label", STORED_RUN, "--out", tmp_path / "out", option)
        assert not (tmp_path / "out").exists()
    spdl("label", STORED_RUN, "--out", tmp_path / "out", "--draw", "--images", moved)
    assert Image.open(tmp_path / "out/drawn/003.jpg").size == (96, 72)


def test_a_gone_image_is_left_out_with_its_labels_and_fails_the_command(moved, tmp_path, spdl):
    (moved / "001.jpg").unlink()
    out = tmp_path / "out"
    with pytest.raises(SystemExit, match="1 images could not be copied"):
        spdl("label", STORED_RUN, "--out", out, "--format", "yolo", "--images", moved)
    assert files_in(out / "labels") == ["000.txt", "002.txt", "003.txt"]
    assert "001" not in (out / "train.txt").read_text() + (out / "val.txt").read_text()
    assert "on 4 images" in spdl("label", STORED_RUN, "--out", out, "--images", moved)


def test_a_changed_image_is_left_out_and_the_last_copy_of_a_gone_one_stays(moved, tmp_path):
    out = label(STORED_RUN, tmp_path / "out", format="yolo", images=moved).out
    (moved / "001.jpg").unlink()
    write_image(moved / "002.jpg", (48, 36))
    result = label(STORED_RUN, out, format="yolo", images=moved, draw=True)
    assert [item["file"] for item in result.skipped] == ["002.jpg", "001.jpg"]
    assert "has changed" in result.skipped[0]["reason"]
    assert files_in(out / "labels") == ["000.txt", "001.txt", "003.txt"]
    assert files_in(out / "images") == ["000.jpg", "001.jpg", "003.jpg"]


@pytest.mark.parametrize(("number", "withdrawn"), [(0, False), (1, False), (1, True)])
def test_streamed_labels_equal_those_in_memory(tmp_path, monkeypatch, number, withdrawn):
    monkeypatch.setattr("spdl_d2.runs.folder.files._ITEMS_AT_A_TIME", 2)
    run = shutil.copytree(ROOT / "tests/stored/release_0_2/run", tmp_path / "run")
    if withdrawn:
        (run / "corrections.json").unlink()
    model = open_model(run, number)
    records, boxes, verified = zip(*stream_corrected(model), strict=True)
    assert [x.file_name for x in records] == [x.file_name for x in model.records()]
    assert {x.name for x, y in zip(records, verified, strict=True) if y} == verified_names(model)
    assert sum(verified) == (1 if withdrawn else 4)
    np.testing.assert_equal(*([x.as_arrays() for x in y] for y in (boxes, corrected_labels(model))))


@pytest.mark.parametrize("name", ["labels.json", "pictures.json"])
@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-9], lambda x: "[]", lambda x: x.replace("id", "x").replace("name", "x")],
)
def test_a_damaged_file_is_named(tmp_path, name, damage):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    write(run / name, damage((run / name).read_text()))
    with pytest.raises(SpdlError, match=name):
        label(run, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_the_hardest_images_are_exported(moved, tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    result = label(run, tmp_path / "out", hardest=2, images=moved, draw=True)
    names = [image["file_name"] for image in read_json(result.files[0])["images"]]
    assert result.images == 2 and sorted(names) == files_in(result.out / "drawn")
    with pytest.raises(SpdlError, match="at least 1"):
        label(run, tmp_path / "out", hardest=0)


def test_images_may_lie_in_a_folder_whose_name_is_not_utf8(tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    write(run / "pictures.json", (run / "pictures.json").read_text().replace("/toy", r"/j\udce9"))
    names = [x.record.file_name for x in stream_corrected(open_model(run))]
    assert names[0] == "/j\udce9/JPEGImages/000.jpg"


def test_labels_without_their_list_of_boxes_are_damaged(tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    write(run / "labels.json", (run / "labels.json").read_text().replace("annotations", "x"))
    with pytest.raises(SpdlError, match=r"labels\.json is damaged: it lacks 'annotations'"):
        open_model(run).labels()
