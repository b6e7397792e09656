import shutil

import pytest
from PIL import Image

from spdl_d2 import SpdlError, label
from tests.export.conftest import STORED_RUN, files_in
from tests.helpers import read_json, write_image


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


def test_only_the_hardest_images_are_exported(moved, tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    result = label(run, tmp_path / "out", hardest=2, images=moved, draw=True)
    names = [image["file_name"] for image in read_json(result.files[0])["images"]]
    assert result.images == 2 and sorted(names) == files_in(result.out / "drawn")
    with pytest.raises(SpdlError, match="at least 1"):
        label(run, tmp_path / "out", hardest=0)
