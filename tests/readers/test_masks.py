"""Masks are neither photos nor classes, and give boxes only on request."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from spdl_d2 import SpdlError, check
from spdl_d2.readers.ground_truth import read_boxed_folder
from tests.helpers import write_image
from tests.readers.layouts import HEIGHT, WIDTH, lay_out

LEFT, RIGHT = [10, 10, 30, 30], [60, 5, 90, 20]


def write_mask(path, *regions, background=0):
    """Each of `regions` is (its box, its grey level or colour)."""
    is_colour = any(isinstance(value, tuple) for _, value in regions)
    mask = Image.new("RGB" if is_colour else "L", (WIDTH, HEIGHT), background)
    for box, value in regions:
        mask.paste(value, box)
    path.parent.mkdir(parents=True, exist_ok=True)
    mask.save(path)
    return path


def boxes_of(summary):
    return [(x["image"], x["class"], x["box"]) for x in summary["box_list"]]


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("test/{}/000.png", "ground_truth/{}/000_mask.png"),
        ("{0}/{0} (1).png", "{0}/{0} (1)_mask_1.png"),
        ("{}/Imgs/1.jpg", "{}/Imgs/1.png"),
        ("{}/images/img_1.png", "{}/masks/mask_1.jpg"),
        ("Data/Images/{}/1.JPG", "Data/Masks/{}/1.png"),
        ("{}/7.png", "{}/Label/7_label.PNG"),
        ("test/{}/005.png", "ground_truth/{}/005/000.png"),
        ("{}/a/image.png", "{}/a/mask.png"),
    ],
)
def test_masks_are_paired_with_their_photos(tmp_path, photo, mask):
    lay_out(tmp_path, [photo.format(name) for name in ("crack", "dent", "good")])
    write_mask(tmp_path / mask.format("crack"), (LEFT, 255))
    write_mask(tmp_path / mask.format("dent"), (RIGHT, 255))
    summary = check(tmp_path, split="all")
    assert (summary["classes"], summary["negatives"]) == ({"crack": 1, "dent": 1}, 1)
    assert (summary["unmentioned"], summary["boxes"]) == (0, 0)
    expected = [(photo.format("crack"), "crack", LEFT), (photo.format("dent"), "dent", RIGHT)]
    assert boxes_of(check(tmp_path, split="all", boxes=tmp_path)) == expected
    truth = read_boxed_folder(tmp_path, tmp_path, ["dent", "crack"]).ground_truth
    assert [x.classes.tolist() for x in truth] == [[1], [0], []]


@pytest.mark.parametrize("mask", ["{}/1_lesion.png", "binary/{}/1.png"])
def test_masks_of_any_name_are_known_by_their_photos(tmp_path, mask):
    for name, box in (("crack", LEFT), ("dent", RIGHT)):
        write_image(tmp_path / name / "1.png", (WIDTH, HEIGHT))
        write_mask(tmp_path / mask.format(name), (box, 255))
    write_mask(tmp_path / "night/1.png")
    summary = check(tmp_path, boxes=tmp_path)
    assert summary["classes"] == {"crack": 1, "dent": 1, "night": 1}
    assert boxes_of(summary) == [("crack/1.png", "crack", LEFT), ("dent/1.png", "dent", RIGHT)]


def test_photos_of_masks_stay_photos(tmp_path):
    summary = check(lay_out(tmp_path, "mask/1.png no_mask/1.png label/1_mask.png"))
    assert summary["classes"] == {"label": 1, "mask": 1, "no_mask": 1}


def test_another_folders_mask_is_not_taken(tmp_path):
    lay_out(tmp_path, "test/crack/0.png test/dent/1.png train/good/0.png train/good/1.png")
    write_mask(tmp_path / "gt/crack/0_mask.png", (LEFT, 255))
    write_mask(tmp_path / "gt/dent/0_mask.png", (RIGHT, 255))
    summary = check(tmp_path, split="all", boxes=tmp_path / "gt")
    assert boxes_of(summary) == [("test/crack/0.png", "crack", LEFT)]
    assert summary["skipped"] == [{"file": "dent/0_mask.png", "reason": "no such image"}]
    with pytest.raises(SpdlError, match="--split all"):
        check(tmp_path)


@pytest.mark.parametrize(
    ("values", "background", "files", "classes"),
    [
        ((1, 1), 0, {}, ["object", "object"]),
        ((0, 0), 255, {}, ["object", "object"]),
        ((1, 2), 0, {}, ["1", "2"]),
        ((1, 2), 0, {"m/classes.txt": "background\nfox\nowl"}, ["fox", "owl"]),
        ((2, 1), 0, {"m/classes.txt": "fox\nowl"}, ["owl", "fox"]),
        (((200, 0, 0), (0, 90, 0)), 0, {"p/tags.csv": "image,tags\na,fox"}, ["fox", "fox"]),
    ],
)
def test_regions_get_their_classes(tmp_path, values, background, files, classes):
    lay_out(tmp_path, "p/a.jpg p/b.jpg", files)
    write_mask(
        tmp_path / "m/a.png", *zip((LEFT, RIGHT), values, strict=True), background=background
    )
    write_mask(tmp_path / "m/b.png")
    summary = check(tmp_path / "p", boxes=tmp_path / "m")
    found = sorted(boxes_of(summary), key=lambda item: item[2])
    assert found == [("a.jpg", classes[0], LEFT), ("a.jpg", classes[1], RIGHT)]
    assert summary["negatives"] == 1


def test_a_plain_mask_does_not_guess_among_several_tags(tmp_path):
    lay_out(tmp_path, "p/a.jpg p/b.jpg", {"p/tags.csv": "image,tags\na,fox;owl\nb,owl"})
    for name in "ab":
        write_mask(tmp_path / f"m/{name}.png", (LEFT, 255))
    summary = check(tmp_path / "p", boxes=tmp_path / "m")
    assert (boxes_of(summary), summary["classes"]) == (
        [("b.jpg", "owl", LEFT)],
        {"fox": 1, "owl": 2},
    )


def test_smoothed_edges_and_outlines_are_no_objects(tmp_path):
    lay_out(tmp_path, "p/fox/a.jpg p/fox/b.jpg")
    soft = write_mask(tmp_path / "m/a.png", (LEFT, 255))
    Image.open(soft).filter(ImageFilter.GaussianBlur(1)).save(soft)
    write_mask(tmp_path / "m/b.png", ([7, 7, 33, 33], 255), (LEFT, 3), ([80, 5, 81, 6], 3))
    boxes = [box for _, _, box in boxes_of(check(tmp_path / "p", boxes=tmp_path / "m"))]
    np.testing.assert_allclose(boxes, [LEFT, LEFT], atol=1)
