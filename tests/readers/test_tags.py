import csv
import io
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2 import SpdlError
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.cells import split_cells
from spdl_d2.readers.formats.detect import read_file
from spdl_d2.readers.formats.labels import Request
from spdl_d2.readers.formats.options import TagOptions
from spdl_d2.readers.health import find_warnings
from spdl_d2.readers.names import ImageIndex
from tests.helpers import voc_xml, write, write_image

EXPECTED = {"01.jpg": ["cat", "red fox"], "02.jpg": ["red fox"], "03.jpg": []}
BOX = (1, 1, 9, 9)
COCO = {
    "images": [{"id": i, "file_name": f"0{i}.jpg"} for i in (1, 2, 3)],
    "categories": [{"id": i, "name": x} for i, x in enumerate(["unused", "cat", "red fox"])],
    "annotations": [{"image_id": i, "category_id": c} for i, c in [(1, 1), (1, 2), (2, 2)]],
}
FILES = {
    "plain.csv": "image,tags\n01.jpg,cat;red fox\n02.jpg,red fox\n03.jpg,\n",
    "excel.csv": "\ufeffsep=;\r\nMy photos;\r\n;\r\nFile Name;Labels\r\n1;Cat, red  fox\r\n"
    "2;RED FOX \r\n3;\r\n1;cat\r\n;\r\n",
    "unicode.txt": "image\ttags\r\n01\tcat|red fox\r\n02\tred fox\r\n03".encode("utf-16"),
    "pasted.csv": "id,tags\n01,cat;red fox\0\n01,ｃａｔ;cat\n02,\u200bred\xa0fox\n03",
    "headless.csv": "01.jpg,cat,red fox\n02.jpg,red fox\n03.jpg\n",
    "long.tsv": "path\tlabel\nC:\\x\\01.JPG\tcat\nC:\\x\\01.JPG\tred fox\n"
    "./02.jpg\tred fox\n03\t\n",
    "wide.csv": "filename, cat, dog, red fox, split\n01.jpg, 1, 0, TRUE, a\n02.jpg,,0,x,b\n"
    "03.jpg,0,0,0.0,a\n",
    "pandas.csv": ",image,tags\n0,01.jpg,\"['cat', 'red fox']\"\n1,02.jpg,['red fox']\n2,03.jpg,[]",
    "open.csv": "ImageID,LabelName,Confidence\n01,cat,1\n01,red fox,1\n02,red fox,1\n03,cat,0\n",
    "a.jsonl": "\n".join(json.dumps({"file_name": k, "labels": v}) for k, v in EXPECTED.items()),
    "coco.json": json.dumps(COCO),
    "cvat.xml": '<annotations><image name="01.jpg"><tag label="cat"/><box label="red fox"/></image>'
    '<image name="02.jpg"><tag label="red fox"/></image><image name="03.jpg"/></annotations>',
}


@pytest.fixture
def images(tmp_path):
    for name in [*EXPECTED, "04.jpg"]:
        write_image(tmp_path / "images" / name)
    return tmp_path / "images"


def tags_of(folder):
    return {x.name: [folder.classes[tag] for tag in x.tags] for x in folder.records}


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_file_reads_the_same(images, name):
    folder = read_tagged_folder(images, write(images.parent / name, FILES[name]))
    assert tags_of(folder) == EXPECTED
    assert (list(folder.class_counts()), folder.unmentioned, folder.skipped) == (
        ["cat", "red fox"],
        1,
        [],
    )


def test_yolo_labels_are_found_beside_the_images(images, caplog):
    write(images.parent / "data.yaml", "names:\n  0: no\n  1: cat\n  2: red fox")
    for name, text in {"01": "1 .5 .5 .1 .1\r\n2 0 0 1 1", "02": "2 1 1 1 1", "03": ""}.items():
        write(images.parent / "labels" / f"{name}.txt", text)
    assert tags_of(read_tagged_folder(images)) == EXPECTED | {"04.jpg": []}
    assert not caplog.records  # An empty file is a negative, and nothing to warn of.


def test_voc_gives_tags_whatever_its_sizes_and_boxes_but_not_for_difficult_objects(images):
    for name, tags in EXPECTED.items():
        objects = [(tag, ("?", "", 0, 0), 0) for tag in tags] + [("cat", BOX, 1)]
        write(images / name.replace("jpg", "xml"), voc_xml(objects, 0, 0))
    folder = read_tagged_folder(images)
    assert tags_of(folder) == EXPECTED
    assert (folder.records[0].width, folder.records[0].height) == (32, 24)


@pytest.mark.parametrize("above", ["", "train/"])
def test_folders_name_their_class(tmp_path, above):
    expected = {"猫/1.jpg": ["猫"], "sea lion/x/1.jpg": ["sea lion"], "background/1.jpg": []}
    for name in expected:
        write_image(tmp_path / above / name)
    assert tags_of(read_tagged_folder(tmp_path)) == {above + k: v for k, v in expected.items()}


def test_another_splits_labels_are_not_taken_for_ours(tmp_path):
    write_image(tmp_path / "test/images/1.jpg")
    table = write(tmp_path / "t.csv", "image,tags\ntrain/images/1.jpg,cat\ntest/images/1.jpg,dog")
    assert tags_of(read_tagged_folder(tmp_path / "test/images", table)) == {"1.jpg": ["dog"]}


def test_what_cannot_be_used_is_skipped_and_named(tmp_path):
    for name in ("a/1.jpg", "b/1.jpg", "2.jpg"):
        write_image(tmp_path / name)
    write(tmp_path / "cut.jpg", (tmp_path / "2.jpg").read_bytes()[:300])
    write(tmp_path / "tags.csv", "image,tags\n1.jpg,x\n2.jpg,cat\ngone.jpg,y\ncut.jpg,z")
    folder = read_tagged_folder(tmp_path)
    reasons = {item["file"]: item["reason"] for item in folder.skipped}
    assert folder.classes == ["cat"]
    assert "a/1.jpg or b/1.jpg" in reasons["1.jpg"]
    assert "no such" in reasons["gone.jpg"]
    assert "truncated" in reasons["cut.jpg"]


@pytest.mark.parametrize(
    ("cells", "separator", "first"),
    [
        (["cat dog", "cat", "dog"], None, ["cat", "dog"]),
        (["cat dog", "dog cow", "cow cat"], None, ["cat", "dog"]),
        (["hot dog", "dog"], None, ["hot dog"]),
        (["red fox", "red panda", "grey fox"], None, ["red fox"]),
        (["cat dog", "cat", "dog", "cat;cow"], None, ["cat dog"]),
        (["cat dog", "cat", "dog"], "none", ["cat dog"]),
        (["hot dog"], "space", ["hot", "dog"]),
        (["a, b/c"], "/", ["a, b", "c"]),
    ],
)
def test_when_spaces_separate_tags(cells, separator, first):
    assert [label.name for label in split_cells(cells, separator)[0][cells[0]]] == first


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "not a table"),
        ("t.csv", "image,label,class\n01.jpg,a,b", "both 'label' and 'class'.*--tag-column"),
        ("t.csv", "what,animal\n01.jpg,a", "--image-column"),
        ("t.csv", "image,animal\n01.jpg,a", "--tag-column"),
        ("t.csv", "image,cat\n01.jpg,1\n02.jpg,0\n03.jpg,lots", "line 4: 'lots'"),
        ("t.csv", 'image,tags\n01.jpg,"cat\n02.jpg,dog\n', "quote"),
        ("t.csv", "image,tags\nx.jpg,cat", "names none of the images"),
        ("t.csv", "image,tags\n01.jpg," + ";".join(map(str, range(2001))), "limit is 2000"),
        ("t.jsonl", '{"file": "01.jpg"}\n{', "line 2"),
        ("t.jsonl", "", "is empty"),
        ("t.csv", "ImageID,Confidence\n01,1", "--tag-column"),
        ("t.json", json.dumps(COCO).replace('"cat"', "null"), "not a whole COCO file"),
        ("t.json", "{}", "not a whole COCO file"),
        ("t.xml", "<annotations>", "not valid XML"),
        ("t.xls", "PK", "CSV"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_files_are_named_with_the_cause(images, name, text, message):
    with pytest.raises(SpdlError, match=rf"{name}.*{message}"):
        read_tagged_folder(images, write(images.parent / name, text))


def test_flags_name_the_columns_and_excels_code_page_is_read(images):
    table = write(images.parent / "t.csv", "Bild;Tier;label\n01.jpg;Möwe;x".encode("cp1252"))
    folder = read_tagged_folder(images, table, TagOptions("Bild", "Tier"))
    assert tags_of(folder) == {"01.jpg": ["Möwe"]}


@given(
    st.lists(st.lists(st.text("aé猫я\"'<&", min_size=1, max_size=4), max_size=3), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, tags, delimiter, encoding):
    expected, text = {f"p {index}.jpg": found for index, found in enumerate(tags)}, io.StringIO()
    rows = [("image", "tags"), *((name, ";".join(found)) for name, found in expected.items())]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    path = write(tmp_path_factory.getbasetemp() / "t.csv", text.getvalue().encode(encoding))
    read = read_file(path, Request(ImageIndex(path.parent, list(expected)))).images
    assert {name: [x.name for x in found if x.name] for name, found in read.items()} == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["cat"] * 20 + ["dog"] * 20 + [""], None),
        (["cat"] * 20 + ["dog"] * 20, "There are no negatives"),
        (["cat"] * 20, "'cat' is the only class"),
        (["sky;cat"] * 20 + ["sky;dog"] * 20 + [""], "'sky' is on nearly every"),
        (["cat;mat"] * 20 + ["dog"] * 20 + [""], "'cat' and 'mat' always come together"),
        (["cat"] * 20 + ["dog"] * 5 + [""], "'dog' has too few"),
    ],
)
def test_warnings(tmp_path, cells, expected):
    rows = [f"{write_image(tmp_path / f'{i}.png').name},{cell}\n" for i, cell in enumerate(cells)]
    write(tmp_path / "tags.csv", "image,tags\n" + "".join(rows))
    warnings = find_warnings(read_tagged_folder(tmp_path))
    assert [text[: len(expected or "")] for text in warnings] == ([expected] if expected else [])


def test_copies_are_reported_and_pool_their_tags(tmp_path):
    write_image(tmp_path / "cat/1.png")
    shutil.copytree(tmp_path / "cat", tmp_path / "dog")
    folder = read_tagged_folder(tmp_path)
    assert "cat/1.png = dog/1.png" in find_warnings(folder)[-1]
    assert folder.training_set().tags == [[0, 1], [0, 1]]


def test_the_files_of_other_tools_agree_on_real_images(real_data):
    images = real_data / "voc07_small/VOC2007/JPEGImages"
    with (real_data / "voc07_small/tags.csv").open() as file:
        expected = {row["image"]: row["tags"].split(";") for row in csv.DictReader(file)}
    files = sorted((real_data / "tag_files").iterdir())
    assert len(files) == 7
    for path in files:
        assert tags_of(read_tagged_folder(images, path)) == expected, path.name
