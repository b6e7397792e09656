"""Each tool's outlines give their box, or else keep their image from counting as fully boxed."""

import csv
import io
import json
import math

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks

from spdl_d2 import SpdlError, check
from spdl_d2.readers.frames import Frame
from spdl_d2.readers.ground_truth import read_boxed_folder
from tests.readers.layouts import ABC, HEIGHT, WIDTH, coco, lay_out, studio_task, voc, yolo

BOX, XYWH = [10, 10, 30, 30], [10, 10, 20, 20]
PERCENT = {"x": 10, "y": 25, "width": 20, "height": 50}
CVAT_BOX = '<box label="fox" xtl="10" ytl="10" xbr="30" ybr="30"/>'
TABLE = "image,class,xmin,ymin,xmax,ymax"


def boxes_of(root, files, images=ABC, **options):
    """The summary, and the box list as (image, class, box, ignore)."""
    lay_out(root, images, files)
    summary = check(root / "p", boxes=root / "b", **options)
    return summary, [tuple(item.values()) for item in summary["box_list"]]


# Each of these gives b.jpg the fox at BOX, and a.jpg the same and then what it is passed.
def in_coco(**keys):
    content = coco({"b.jpg": [("fox", XYWH)], "a.jpg": [("fox", XYWH), "fox"]})
    content["annotations"][-1] |= keys
    return {"b/x.json": content}


def in_cvat(shapes):
    images = f'<image name="a.jpg">{CVAT_BOX}{shapes}</image><image name="b.jpg">{CVAT_BOX}</image>'
    return {"b/annotations.xml": f"<annotations>{images}</annotations>"}


def in_voc(outline):
    more = f"<object><name>fox</name>{outline}</object></annotation>"
    return {"b/a.xml": voc("fox").replace("</annotation>", more), "b/b.xml": voc("fox")}


def in_labelme(*shapes):
    keys = ("shape_type", "points", "group_id", "label")
    first, *more = (
        {"label": "fox"} | dict(zip(keys, shape, strict=False))
        for shape in (("rectangle", [BOX[:2], BOX[2:]]), *shapes)
    )
    return {"b/a.json": {"shapes": [first, *more]}, "b/b.json": {"shapes": [first]}}


def in_via(shape):
    first, more = (
        {"shape_attributes": place, "region_attributes": {"animal": "fox"}}
        for place in ({"name": "rect", "x": 10, "y": 10, "width": 20, "height": 20}, shape)
    )
    images = {"a.jpg": [first, more], "b.jpg": [first]}
    return {"b/x.json": {f"{x}12": {"filename": x, "regions": y} for x, y in images.items()}}


def in_create_ml(**keys):
    first = {"label": "fox", "coordinates": {"x": 20, "y": 20, "width": 20, "height": 20}}
    images = {"a.jpg": [first, {"label": "fox", **keys}], "b.jpg": [first]}
    return {"b/x.json": [{"image": x, "annotations": y} for x, y in images.items()]}


def in_studio(kind, value):
    first = ("label", "rectanglelabels", PERCENT | {"rectanglelabels": ["fox"]})
    tasks = [studio_task("a.jpg", first, ("more", kind, value)), studio_task("b.jpg", first)]
    return {"b/x.json": tasks}


def in_flat_studio(value):
    first = PERCENT | {"rectanglelabels": ["fox"]}
    images, own = {"a.jpg": [first, value], "b.jpg": [first]}, {"annotator": 1, "lead_time": 1}
    return {"b/x.json": [{"image": x, "label": y, **own} for x, y in images.items()]}


def in_table(row, heading="notes"):
    rows = f"a.jpg,fox,10,10,30,30,0\na.jpg,{row}\nb.jpg,fox,10,10,30,30,0\n"
    return {"b/x.csv": f"{TABLE},{heading}\n{rows}"}


def in_yolo(line, ending="", settings=""):
    first = yolo(0).replace("\n", f"{ending}\n")
    return {"b/a.txt": first + line, "b/b.txt": first, "b/data.yaml": f"names: [fox]\n{settings}"}


def run_lengths():
    mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    mask[5:35, 50:60] = 1
    encoded = coco_masks.encode(mask)
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


TALL = [50, 5, 60, 35]
TURNED = 'label="fox" xtl="40" ytl="15" xbr="70" ybr="25" rotation="90"'
TALL_ONES = {
    "coco turned by cvat": in_coco(bbox=[40, 15, 30, 10], attributes={"rotation": 90.0}),
    "coco polygons": in_coco(segmentation=[[50, 5, 55, 5, 55, 9], [60, 35, 58, 30, 55, 30]]),
    "coco mask": in_coco(segmentation=run_lengths()),
    "cvat's mask in coco": in_coco(
        bbox=[50, 5, 10, 30], segmentation=run_lengths(), iscrowd=1, attributes={"occluded": False}
    ),
    "cvat turned": in_cvat(f"<box {TURNED}/>"),
    "cvat group": in_cvat(
        '<polygon label="fox" group_id="2" points="50,5;55,9"/>'
        '<mask label="fox" group_id="2" left="55" top="30" width="5" height="5"/>'
    ),
    "rolabelimg": in_voc(
        f"<robndbox><cx>55</cx><cy>20</cy><w>30</w><h>10</h><angle>{math.pi / 2}</angle></robndbox>"
    ),
    "voc polygon": in_voc(
        "<polygon><pt><x>50</x><y>5</y></pt><pt><x>60</x><y>35</y></pt></polygon>"
    ),
    "labelme group": in_labelme(
        ("polygon", [[50, 5], [55, 9]], 0),
        ("polygon", [[55, 30], [60, 35]], 0),
        ("point", [[52, 7]], 0, "nose"),
    ),
    "via ellipse": in_via(
        {"name": "ellipse", "cx": 55, "cy": 20, "rx": 15, "ry": 5, "theta": math.pi / 2}
    ),
    "via polygon": in_via({"name": "polygon", "all_points_x": [50, 60], "all_points_y": [35, 5]}),
    "create ml": in_create_ml(coordinates={"x": 55, "y": 20, "width": 10, "height": 30}),
    "yolo key points": in_yolo("0 .55 .5 .1 .75 .55 .5 2 0 0 0", " .2 .5 1 .2 .6 2"),
    "yolo pose": in_yolo("0 .55 .5 .1 .75 .55 .5", " .2 .5", "kpt_shape: [1, 2]"),
    "yolo turned": in_yolo("0 .5 .125 .6 .125 .6 .875 .5 .875"),
}


@pytest.mark.parametrize("form", TALL_ONES)
def test_an_outline_gives_the_upright_box_around_it(tmp_path, form):
    summary, boxes = boxes_of(tmp_path, TALL_ONES[form])
    expected = [("a.jpg", BOX), ("a.jpg", TALL), ("b.jpg", BOX)]
    assert boxes == [(image, "fox", box, False) for image, box in expected]
    assert summary["classes"] == {"fox": 2}


UNREAD = {
    "coco key points": in_coco(keypoints=[50, 5, 2]),
    "coco with an angle": in_coco(bbox=XYWH, angle=0.3),
    "coco of a new kind": in_coco(circle=[55, 20, 5]),
    "cvat cuboid": in_cvat('<cuboid label="fox" xtl1="1"/>'),
    "cvat polyline": in_cvat('<polyline label="fox" points="50,5;60,35"/>'),
    "voc of a new kind": in_voc("<circle><r>3</r></circle>"),
    "voc outside an object": in_voc("")
    | {"b/a.xml": voc("fox").replace("<object>", "<bndbox/><object>")},
    "labelme point": in_labelme(("point", [[50, 5]])),
    "labelme of a new kind": in_labelme(("star", [[50, 5], [60, 35]])),
    "via point": in_via({"name": "point", "cx": 50, "cy": 5}),
    "create ml without a place": in_create_ml(),
    "studio brush": in_studio("brushlabels", {"rle": [1, 2], "brushlabels": ["fox"]}),
    "studio without a class": in_studio("rectangle", PERCENT | {"x": 50}),
    "flat studio without a class": in_flat_studio(PERCENT | {"x": 50}),
    "table without a place": in_table("fox,,,,,0"),
    "table with R's blanks": in_table("fox,NA,NA,NA,NA,NA", "angle"),
    "table without a class": in_table(",50,5,60,35,0"),
    "table with an angle": in_table("fox,50,5,60,35,30", "Rotation (deg)"),
    "yolo with an angle": in_yolo("0 .55 .5 .1 .75 30"),
    "yolo without a place": in_yolo("0"),
}


@pytest.mark.parametrize("form", UNREAD)
def test_an_image_with_a_shape_that_gives_no_box_is_only_tagged(tmp_path, form):
    summary, boxes = boxes_of(tmp_path, UNREAD[form])
    assert (boxes, summary["classes"]) == ([("b.jpg", "fox", BOX, False)], {"fox": 2})
    assert "counts as tagged only, in 1 image(s): 'a.jpg'" in " ".join(summary["notes"])
    held_out = read_boxed_folder(tmp_path / "p", tmp_path / "b", ["fox"])
    assert "a.jpg" not in [record.name for record in held_out.records]


@pytest.mark.parametrize(
    "files",
    [
        in_table("fox,50,5,60,35,1", "IsGroupOf"),
        in_table("fox,50,5,60,35,True", "difficult"),
        in_coco(segmentation=run_lengths(), iscrowd=1),
        {
            "b/x.jsonl": {
                "file_name": "a.jpg",
                "objects": {
                    "category": ["fox", "fox"],
                    "bbox": [XYWH, [50, 5, 10, 30]],
                    "iscrowd": [0, 1],
                },
            }
        },
        in_cvat(f'<box {TURNED}><attribute name="is_crowd">true</attribute></box>'),
    ],
)
def test_a_group_is_ignored_in_every_format(tmp_path, files):
    assert boxes_of(tmp_path, files)[1][1] == ("a.jpg", "fox", TALL, True)


DETECTIONS = {
    "detection_categories": {"1": "animal", "2": "person"},
    "images": [
        {"file": name, "detections": [{"category": "1", "conf": x, "bbox": [0.1, 0.25, 0.2, 0.5]}]}
        for name, x in (("a.jpg", 0.9), ("b.jpg", 0.01))
    ],
}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"b/x.csv": "a.jpg,fox,10,10,30,30\nb.jpg,fox,1,2,30,30\n"}, "has no header"),
        ({"b/x.csv": "a,fox,10,10,30,30\nb,fox,1,2,30,30\n"}, "has no header"),
        ({"b/annotations.xml": '<annotations><image name="a"/><track/></annotations>'}, "tracks"),
        ({"b/x.csv": "image,class,x,y,w,h\na.jpg,fox,10,10,30,30\n"}, "no boxes under the head"),
        (in_yolo("0 .55 .5 .1 .75 .55 .5", " .2 .5"), "polygons, or boxes with key points"),
        ({"b/x.json": {"project": {}, "file": {}, "view": {}}}, "VIA 3"),
        ({"b/x.json": DETECTIONS}, "MegaDetector's boxes"),
        ({"b/x.json": coco({"a.jpg": [("fox", [0.1, 0.1, 0.5, 0.5])]})}, "fractions of the image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_boxes_that_could_be_misread_are_refused_by_their_cause(tmp_path, files, cause):
    with pytest.raises(SpdlError, match=cause):
        boxes_of(tmp_path, files)


def test_megadetector_gives_tags_and_on_request_boxes(tmp_path):
    _, boxes = boxes_of(tmp_path, {"b/x.json": DETECTIONS}, accept_predictions=True)
    assert boxes == [("a.jpg", "animal", BOX, False)]
    summary = check(tmp_path / "p", tags=tmp_path / "b/x.json")
    assert (summary["classes"], summary["negatives"]) == ({"animal": 1}, 1)


def test_vias_table_and_list_read_as_its_json(tmp_path):
    files, text = TALL_ONES["via polygon"], io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["filename", "file_attributes", "region_shape_attributes", "region_attributes"])
    for entry in files["b/x.json"].values():
        writer.writerows(
            [entry["filename"], "{}", *map(json.dumps, x.values())] for x in entry["regions"]
        )
    from_table = boxes_of(tmp_path / "csv", {"b/x.csv": text.getvalue()})[1]
    from_list = boxes_of(tmp_path / "list", {"b/x.json": list(files["b/x.json"].values())})[1]
    assert from_table == from_list == boxes_of(tmp_path / "json", files)[1]


def test_each_folder_has_its_own_classes_txt(tmp_path):
    files = {"mon/classes.txt": "fox\nowl", "tue/classes.txt": "owl\nfox"}
    lay_out(tmp_path, "mon/1.jpg tue/1.jpg", files | {"mon/1.txt": yolo(0), "tue/1.txt": yolo(0)})
    found = [(x["image"], x["class"]) for x in check(tmp_path, boxes=tmp_path)["box_list"]]
    assert found == [("mon/1.jpg", "fox"), ("tue/1.jpg", "owl")]


@pytest.mark.parametrize(("labelled", "negatives"), [("a", 0), ("ab", 1)])
def test_images_without_a_yolo_file_are_negatives_only_if_most_have_one(
    tmp_path, labelled, negatives
):
    lay_out(tmp_path, ABC, {f"p/{x}.txt": yolo(0) for x in labelled} | {"p/classes.txt": "fox"})
    assert check(tmp_path / "p")["negatives"] == negatives
    held_out = read_boxed_folder(tmp_path / "p", tmp_path / "p", ["fox"])
    assert len(held_out.records) == len(labelled) + negatives


def test_only_a_tag_makes_an_unboxed_image_of_cvats_an_empty_one(tmp_path):
    images = f'<image name="a.jpg">{CVAT_BOX}</image><image name="b.jpg"/>'
    images += '<image name="c.jpg"><tag label="empty"/></image>'
    files = {"b/annotations.xml": f"<annotations>{images}</annotations>"}
    summary, _ = boxes_of(tmp_path, files | {"p/tags.csv": "image,tags\nb.jpg,owl\nc.jpg,owl\n"})
    assert (summary["classes"], summary["boxed_images"]) == ({"fox": 1, "owl": 1}, 2)


def turned_photo(orientation):
    """A photo with a white patch at BOX in its stored pixels, and the patch's box as displayed."""
    image, data = Image.new("L", (WIDTH, HEIGHT)), io.BytesIO()
    image.paste(255, BOX)
    exif = image.getexif()
    exif[0x0112] = orientation
    image.save(data, "PNG", exif=exif)
    return data.getvalue(), list(ImageOps.exif_transpose(Image.open(data)).getbbox())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_turns_as_pillow_turns_the_pixels(orientation):
    image = Image.new("L", (WIDTH, HEIGHT))
    image.paste(255, (3, 5, 20, 12))
    image.getexif()[0x0112] = orientation
    expected = ImageOps.exif_transpose(image).getbbox()
    assert Frame(image.size, orientation).displayed((3, 5, 20, 12)) == expected


@pytest.mark.parametrize("on_stored", [True, False])
def test_the_stated_size_tells_on_which_frame_a_turned_photo_was_boxed(tmp_path, on_stored):
    (sideways, displayed), (upside_down, its_displayed) = turned_photo(6), turned_photo(3)
    content = coco({"a.jpg": [("fox", XYWH)], "b.jpg": [("fox", XYWH)]})
    content["images"][0] |= {} if on_stored else {"width": HEIGHT, "height": WIDTH}
    files = {"p/a.jpg": sideways, "p/b.jpg": upside_down, "b/x.json": content}
    summary, boxes = boxes_of(tmp_path, files, "")
    assert [box[2] for box in boxes] == ([displayed, its_displayed] if on_stored else [BOX, BOX])
    assert "EXIF" in " ".join(summary["notes"])


def test_a_runs_corrections_are_boxes_to_score_against(tmp_path):
    boxes = {"a.jpg": [{"box": BOX, "label": 1}], "c.jpg": []}
    images = {x: {"width": WIDTH, "height": HEIGHT, "boxes": y} for x, y in boxes.items()}
    lay_out(tmp_path, ABC, {"corrections.json": {"classes": ["owl", "fox"], "images": images}})
    held_out = read_boxed_folder(tmp_path / "p", tmp_path / "corrections.json", ["fox", "owl"])
    assert [(x.name, x.tags) for x in held_out.records] == [("a.jpg", [0]), ("c.jpg", [])]
    assert held_out.ground_truth[0].boxes.tolist() == [BOX]
