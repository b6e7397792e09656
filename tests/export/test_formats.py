import re
import xml.etree.ElementTree as ET

import cv2
import numpy as np
import pytest
import supervision as sv
import yaml
from PIL import Image, ImageDraw
from pycocotools.coco import COCO

from spdl_d2.export.formats import FORMATS
from spdl_d2.export.polygons import mask_outline
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes
from tests.export.conftest import CLASSES, FOUND, MODEL_BOXES, encode, files_in, read_csv
from tests.helpers import read_json, write_image


def test_pycocotools_reads_the_same_boxes(export):
    coco = COCO(export("coco") / "annotations.json")
    read = [(coco.cats[x["category_id"]]["name"], x["bbox"], x["score"]) for x in coco.imgToAnns[1]]
    assert read == [(CLASSES[2], [0, 0, 32, 24], 0.75), (CLASSES[0], [3, 5, 17, 6], 0.5)]
    assert [x["file_name"] for x in coco.imgs.values()] == ["a (1).jpg", "b.png", "c 100%.png"]
    assert [x["segmentation"] for x in coco.anns.values()] == [[], [], []]
    assert [x.get("verified", False) for x in coco.anns.values()] == [False, False, True]


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
def test_supervision_reads_the_same_boxes(export, tmp_path, kind):
    out, photos = export(kind), str(tmp_path / "photos")
    if kind == "coco":
        dataset = sv.DetectionDataset.from_coco(photos, str(out / "annotations.json"))
    elif kind == "yolo":
        places = (str(out / name) for name in ("images", "labels", "data.yaml"))
        dataset = sv.DetectionDataset.from_yolo(*places)
    else:
        dataset = sv.DetectionDataset.from_pascal_voc(photos, str(out / "Annotations"))
    first, second, _ = (found for _, found in sorted(dataset.annotations.items()))
    np.testing.assert_allclose(first.xyxy, MODEL_BOXES.boxes, atol=0.01)
    assert [dataset.classes[label] for label in first.class_id] == [CLASSES[2], CLASSES[0]]
    assert len(second) == 0


def test_voc_lists_every_image_once_and_marks_verified_boxes(export):
    out = export("voc")
    listed = [
        x for path in (out / "ImageSets/Main").iterdir() for x in path.read_text().split("\n")
    ]
    assert sorted(filter(None, listed)) == ["a (1)", "b", "c 100%"]
    for stem, marks in (("a (1)", []), ("c 100%", ["verified"])):
        root = ET.parse(out / f"Annotations/{stem}.xml").getroot()
        assert [x.text for x in root.findall("object/attributes/attribute/name")] == marks


def test_csv_keeps_names_as_text_and_lists_empty_images(export):
    assert read_csv(export("csv") / "boxes.csv") == [
        "image width height class xmin ymin xmax ymax score verified".split(),  # noqa: SIM905
        ["a (1).jpg", "32", "24", "海 獅", "0.00", "0.00", "32.00", "24.00", "0.7500", "0"],
        ["a (1).jpg", "32", "24", CLASSES[0], "3.00", "5.00", "20.00", "11.00", "0.5000", "0"],
        ["b.png", "32", "24", "", "", "", "", "", "", "0"],
        ["c 100%.png", "32", "24", "'=1+1", "8.00", "6.00", "24.00", "18.00", "1.0000", "1"],
    ]


def test_label_studio_gets_predictions_and_for_verified_images_annotations(export):
    out = export("label-studio")
    model, empty, verified = read_json(out / "tasks.json")
    assert verified["data"] == {"image": "/data/local-files/?d=images/c%20100%25.png"}
    rectangle = {"x": 25, "y": 25, "width": 50, "height": 50, "rotation": 0}
    assert verified["annotations"][0]["result"][0]["value"] == rectangle | {
        "rectanglelabels": ["=1+1"]
    }
    assert [x["score"] for x in model["predictions"][0]["result"]] == [0.75, 0.5]
    assert "annotations" not in model and empty["predictions"][0]["result"] == []
    assert [x.get("value") for x in ET.parse(out / "label_config.xml").iter("Label")] == CLASSES


def test_every_listed_yolo_image_has_its_label_where_ultralytics_looks(export):
    names = ["x/a.jpg", "y/a.jpg", "y/a.png", "train/images/b.png", "c.gif"]
    out = export("yolo", dict.fromkeys(names, NO_BOXES))
    data = yaml.safe_load((out / "data.yaml").read_text())
    listed = [x for part in ("train", "val") for x in (out / data[part]).read_text().splitlines()]
    labels = ["/labels/".join(x.rsplit("/images/", 1)).rsplit(".", 1)[0] + ".txt" for x in listed]
    assert len(set(labels)) == 5 and all((out / x).is_file() for x in listed + labels)
    assert {"x/a.txt", "y/a.jpg.txt", "y/a.png.txt"} < set(files_in(out / "labels"))
    assert (out / "images/c.png").is_file() and data["names"] == CLASSES


def test_an_image_that_other_tools_would_see_differently_is_converted(export, tmp_path):
    photos, exif = tmp_path / "photos", Image.Exif()
    photos.mkdir()
    exif[0x0112] = 6
    Image.new("RGB", (24, 32)).save(photos / "turned.jpg", exif=exif)
    cv2.imwrite(str(photos / "deep.png"), np.full((24, 32, 3), 4095, np.uint16))
    out = export("yolo", dict.fromkeys(["turned.jpg", "deep.png"], NO_BOXES))
    assert Image.open(out / "images/turned.jpg").size == (32, 24)
    assert Image.open(out / "images/deep.png").getpixel((0, 0)) == (255, 255, 255)


def test_a_crowd_is_marked_or_left_out_but_never_an_object(export):
    mixed = ScoredBoxes([[0, 0, 9, 9], [8, 6, 24, 18]], [0, 1], [1, 1], ignore=[True, False])
    found = {"mixed.png": mixed.with_fields(verified=True), "crowd.png": mixed[:1]}
    for kind in FORMATS:
        out = export(kind, found, crops=True)
    assert [x["iscrowd"] for x in COCO(out / "annotations.json").anns.values()] == [1, 0, 1]
    assert [x.text for x in ET.parse(out / "Annotations/mixed.xml").iter("difficult")] == ["1", "0"]
    assert (out / "labels/mixed.txt").read_text() == "1 0.500000 0.500000 0.500000 0.500000\n"
    assert files_in(out / "labels") == ["mixed.txt"]  # The crowd is not an image of nothing.
    (task,) = read_json(out / "tasks.json")
    assert len(task["annotations"][0]["result"]) == 1
    assert [row[3] for row in read_csv(out / "boxes.csv")[1:]] == ["no", ""]
    assert [row[1:3] for row in read_csv(out / "counts.csv")[1:]] == [["0", "1"], ["0", "0"]]
    assert files_in(out / "crops") == ["no/mixed_2.jpg"]


def test_counts_have_a_row_for_every_image_and_a_time_if_any_has_one(export, tmp_path):
    found = FOUND | {"two.jpg": MODEL_BOXES[[0, 0]]}
    assert read_csv(export("counts", found) / "counts.csv") == [
        ["image", *CLASSES[:3], "'=1+1"],
        ["a (1).jpg", "1", "0", "1", "0"],
        ["b.png", "0", "0", "0", "0"],
        ["c 100%.png", "0", "0", "0", "1"],
        ["two.jpg", "0", "0", "2", "0"],
    ]
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2024:05:06 07:08:09"}
    Image.new("RGB", (32, 24)).save(tmp_path / "photos/two.jpg", exif=exif)
    times = [row[5] for row in read_csv(export("counts", found) / "counts.csv")]
    assert times == ["captured", "", "", "", "2024-05-06T07:08:09"]


def test_each_object_is_cropped_into_the_folder_of_its_class(export, tmp_path):
    pixels = np.zeros((24, 32, 3), np.uint8)
    pixels[5:11, 3:20] = 255
    Image.fromarray(pixels).save(write_image(tmp_path / "photos/x/a.png"))
    crops = export("csv", {"x/a.png": MODEL_BOXES}, crops=True) / "crops"
    unsafe, plain = files_in(crops)
    assert plain == "海 獅/x/a_1.jpg" and re.fullmatch(r"_b_ & _c__ d-\w{8}/x/a_2\.jpg", unsafe)
    crop = np.asarray(Image.open(crops / unsafe))
    assert crop.shape == (6, 17, 3) and crop.min() > 250


def test_masks_become_coco_segmentation_and_yolo_polygons(export):
    mask = np.zeros((24, 32), bool)
    mask[6:12, 8:16] = True
    boxes = [[7, 5, 17, 13], [0, 0, 16, 12]]
    found = {"a.png": ScoredBoxes(boxes, [0, 1], [1, 1], masks=[encode(mask), None])}
    coco = COCO(export("coco", found) / "annotations.json")
    assert (coco.annToMask(coco.anns[1]) == mask).all() and coco.anns[1]["area"] == 48
    assert len(coco.anns[1]["segmentation"][0]) == 8  # Run-length encoding would mean a crowd.
    lines = np.loadtxt(export("yolo", found, draw=True) / "labels/a.txt")
    first, second = ({*map(tuple, line[1:].reshape(-1, 2))} for line in lines)
    assert first == {(0.25, 0.25), (0.5, 0.25), (0.5, 0.5), (0.25, 0.5)}
    assert second == {(0, 0), (0.5, 0), (0.5, 0.5), (0, 0.5)}


def test_one_polygon_covers_a_mask_with_a_hole_and_two_parts():
    image = Image.new("1", (200, 120))
    for box, fill in (((5, 5, 110, 110), 1), ((35, 35, 80, 80), 0), ((150, 20, 199, 90), 1)):
        ImageDraw.Draw(image).ellipse(box, fill)
    mask, zoom = np.asarray(image), 8
    filled = cv2.fillPoly(np.zeros((960, 1600), np.uint8), [zoom * mask_outline(encode(mask))], 1)
    filled = filled[zoom // 2 :: zoom, zoom // 2 :: zoom] > 0
    assert (filled & mask).sum() / (filled | mask).sum() > 0.96
    assert mask_outline(encode(np.zeros((4, 4)))) is None
