"""The exports of labelling tools, camera-trap software and photo tools."""

import csv
import io
import json
import struct

import pytest
from PIL import Image

from spdl_d2 import SpdlError
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions
from tests.readers.layouts import (
    ABC,
    FOX_OWL_NOTHING,
    coco,
    lay_out,
    notes_of,
    read_table,
    studio_task,
    tags_of,
)

REGION = {"x": 10, "y": 25, "width": 20, "height": 50, "rotation": 0}


def choices(*names, field="what is it"):
    return field, "choices", {"choices": list(names)}


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, sorted({key for row in rows for key in row}))
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: v if isinstance(v, str | int) else json.dumps(v) for k, v in row.items()}
        )
    return text.getvalue()


@pytest.mark.parametrize("name", ["e.json", "e.csv"])
@pytest.mark.parametrize(
    "values",
    [
        ("fox", {"choices": ["fox", "owl"]}),
        ([{"taxonomy": [["mammal", "fox"]]}], [{"taxonomy": [["mammal", "fox"], ["owl"]]}]),
        (
            [REGION | {"rectanglelabels": ["fox"]}],
            [REGION | {"rectanglelabels": ["fox"]}, {"rle": [1], "brushlabels": ["owl"]}],
        ),
    ],
    ids=["choices", "taxonomy", "regions"],
)
def test_label_studios_flat_exports(tmp_path, name, values):
    rows = [
        {"pic": f"/data/upload/3/0a7c90e{x}-{image}.jpg", "id": x, "camera": "north"}
        | ({"annotation_id": x, "annotator": 1} if image != "d" else {})
        | ({"Tier": values[x]} if x < 2 else {})
        for x, image in enumerate("abcd")
    ]
    folder = read_table(tmp_path, as_csv(rows) if "csv" in name else rows, name, ABC + " p/d.jpg")
    assert (tags_of(folder), folder.unmentioned) == (FOX_OWL_NOTHING, 1)
    assert "Fields used: 'pic' (images); 'Tier' (labels). Not used: 'camera'." in folder.notes


def test_label_studios_full_export(tmp_path):
    twice = studio_task("a.jpg", choices("fox"), updated_at="2024-02")
    twice["annotations"] += studio_task("a.jpg", choices("elk"), updated_at="2024-01")[
        "annotations"
    ]
    tasks = [
        twice,
        studio_task("b.jpg", choices("fox", "owl"), choices("blurry", field="quality")),
        studio_task("c.jpg", ("remark", "textarea", {"text": ["too dark"]})),
        studio_task("d.jpg", choices("elk"), was_cancelled=True),
        {"data": {"photo": "e.jpg"}, "annotations": [], "predictions": twice["annotations"]},
    ]
    folder = read_table(tmp_path, tasks, "e.json", ABC + " p/d.jpg p/e.jpg")
    assert (tags_of(folder), folder.unmentioned) == (FOX_OWL_NOTHING, 2)
    assert "Not used: 'quality'" in notes_of(folder)
    assert "1 further annotation" in notes_of(folder)


def test_two_label_studio_fields_need_a_choice(tmp_path):
    tasks = [studio_task("a.jpg", choices("fox", field="animal"), choices("run", field="doing"))]
    with pytest.raises(SpdlError, match="--tag-column animal for one"):
        read_table(tmp_path, tasks, "e.json")
    assert read_table(tmp_path, tasks, "e.json", tag_column="animal").classes == ["fox"]


@pytest.mark.parametrize(
    "address",
    [
        "/data/local-files/?d=trail/caf%C3%A9%20%281%29.jpg",
        "/data/local-files/?d=trail%5Ccaf%C3%A9%20(1).jpg",
        "/data/upload/3/0a7c90e0-caf%C3%A9_1.jpg",
        "https://bucket.example/x/caf%C3%A9%20(1).jpg?Signature=a/b.c",
        "images\\0a7c90e0-café_1.jpg",
    ],
)
def test_label_studios_names(tmp_path, address):
    tasks = [studio_task(address, choices("fox"))]
    folder = read_table(tmp_path, tasks, "e.json", ["p/café (1).jpg", "p/1.jpg"])
    assert tags_of(folder) == {"café (1).jpg": ["fox"]}


def test_a_date_is_not_taken_for_an_upload_prefix(tmp_path):
    folder = read_table(tmp_path, "image,tags\n20240101-a.jpg,owl\nb.jpg,fox\n")
    assert tags_of(folder) == {"b.jpg": ["fox"]}


@pytest.mark.parametrize("named", [True, False])
def test_labelme(tmp_path, named):
    shape = {"label": "owl", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}
    files = {
        "p/a.json": {"flags": {"fox": True, "owl": False}, "shapes": [], "imagePath": "old.jpg"},
        "p/b.json": {"flags": {"fox": True}, "shapes": [shape]},
        "p/c.json": {"flags": None, "shapes": []},
        "p/d.json": {"flags": {"__ignore__": True}, "shapes": [shape]},
        "p/settings.json": {"zoom": 2},
    }
    root = lay_out(tmp_path, ABC + " p/d.jpg", files) / "p"
    assert tags_of(read_tagged_folder(root, root if named else None)) == FOX_OWL_NOTHING


@pytest.mark.parametrize("tags", ["ImageSets/Main", "ImageSets", None])
def test_vocs_lists_per_class(tmp_path, tags):
    files = {
        "ImageSets/Main/fox_train.txt": "a  1\nb  1\nc -1\n",
        "ImageSets/Main/owl_train.txt": "a  0\nb  1\nc -1\n",
        "ImageSets/Main/owl_val.txt": "d  1\n",
        "ImageSets/Main/train.txt": "a\nb\nc\n",
    }
    lay_out(tmp_path, [f"JPEGImages/{name}.jpg" for name in "abcd"], files)
    folder = read_tagged_folder(tmp_path / "JPEGImages", tags and tmp_path / tags)
    assert tags_of(folder) == FOX_OWL_NOTHING


def test_coco_camera_traps(tmp_path):
    objects = FOX_OWL_NOTHING | {"c.jpg": [("empty", [0, 0, 0, 0]), "empty"], "d.jpg": []}
    content = coco(objects, ("empty", "owl", "fox"))
    folder = read_table(tmp_path, content, "t.json", ABC + " p/d.jpg")
    assert (tags_of(folder), folder.classes) == (FOX_OWL_NOTHING, ["owl", "fox"])


def test_empty_is_an_object_if_it_has_boxes(tmp_path):
    content = coco({"a.jpg": [("empty", [1, 1, 9, 9])], "b.jpg": []}, ("empty", "taken"))
    assert tags_of(read_table(tmp_path, content, "t.json")) == {"a.jpg": ["empty"], "b.jpg": []}


CAMTRAP_DP = {
    "media.csv": "mediaID,deploymentID,timestamp,filePath,fileName\n"
    + "".join(
        f"m{x},d1,2024-01-01T0{x}:00:00+01:00,https://x.org/{x}9f,{name}.jpg\n"
        for x, name in enumerate("abcde")
    ),
    "observations.csv": "observationID,deploymentID,mediaID,eventStart,eventEnd,observationLevel,"
    "observationType,scientificName,observationTags\n"
    "o1,d1,,2023-12-31T23:00:00Z,2024-01-01T01:00:00Z,event,animal,fox,side:left\n"
    "o2,d1,m1,,,media,animal,fox,\no3,d1,m1,,,media,animal,owl,\n"
    "o4,d1,m2,,,media,blank,NA,\no5,d1,m3,,,media,unclassified,,\n",
    "datapackage.json": {
        "resources": [{"name": x, "path": f"{x}.csv"} for x in ("media", "observations")]
    },
}


@pytest.mark.parametrize("tags", ["observations.csv", "media.csv", "datapackage.json", ".", None])
def test_camtrap_dp(tmp_path, tags):
    lay_out(tmp_path, [f"{name}.jpg" for name in "abcde"], CAMTRAP_DP)
    folder = read_tagged_folder(tmp_path, tags and tmp_path / tags)
    assert tags_of(folder) == FOX_OWL_NOTHING
    assert [x.shares_tags for x in folder.records] == [True, False, False]


def test_camtrap_dp_needs_its_media(tmp_path):
    with pytest.raises(SpdlError, match=r"media\.csv, which is missing"):
        read_table(tmp_path, CAMTRAP_DP["observations.csv"])


def xmp(*keywords):
    items = "".join(f"<rdf:li>{keyword}</rdf:li>" for keyword in keywords)
    return (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf='
        '"http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description xmlns:dc="http://purl.org/'
        f'dc/elements/1.1/"><dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject></rdf:Description>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def jpeg_with_iptc(*keywords):
    """IPTC's records go in a Photoshop resource, in the JPEG's segment APP13."""
    records = b"".join(struct.pack(">3BH", 0x1C, 2, 25, len(x)) + x for x in keywords)
    resource = (
        b"Photoshop 3.0\08BIM\x04\x04\0\0" + struct.pack(">I", len(records)) + records + b"\0"
    )
    Image.new("RGB", (8, 8)).save(data := io.BytesIO(), "JPEG")
    return (
        b"\xff\xd8\xff\xed" + struct.pack(">H", len(resource) + 2) + resource + data.getvalue()[2:]
    )


def test_keywords_are_read_on_request(tmp_path):
    files = {"b.jpg": jpeg_with_iptc(b"fox", "Möwe".encode("latin-1")), "c.jpg.xmp": xmp("empty")}
    lay_out(tmp_path, "c.jpg d.jpg", files)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", xmp=xmp("Species|fox"))
    folder = read_tagged_folder(tmp_path, options=TagOptions(keywords=True))
    assert tags_of(folder) == {"a.jpg": ["fox"], "b.jpg": ["Möwe", "fox"], "c.jpg": []}
    with pytest.raises(SpdlError, match="--keywords"):
        read_tagged_folder(tmp_path)
