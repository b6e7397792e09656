"""Which rows are trained on, and which words become classes."""

import io

import pytest
from PIL import Image

from spdl_d2 import SpdlError, check
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.cells import AmbiguousSpaces, split_cells
from tests.readers.layouts import ABC, coco, lay_out, read_table, studio_task, tags_of, voc


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("split", "train val test"),
        ("Subset", "TRAIN Validation testing"),
        ("set", "train_val test-dev holdout"),
        ("split", "Training PublicTest evaluation"),
        ("split", " val test"),
        ("usage", "train dev test"),
        ("is_test", "0 1 True"),
        ("is_train", "yes no no"),
    ],
)
def test_held_out_rows_are_not_trained_on(tmp_path, heading, values):
    rows = zip("abc", ("fox", "owl", "elk"), values.split(" "), strict=True)
    text = f"image,tags,{heading}\n" + "".join(",".join(row) + "\n" for row in rows)
    assert tags_of(read_table(tmp_path, text)) == {"a.jpg": ["fox"]}
    assert len(read_table(tmp_path, text, split="all").records) == 3


@pytest.mark.parametrize(
    "text",
    [
        "image,tags,split\na.jpg,train,train\nb.jpg,train;bus,test\n",
        "image,train,bus,usage\na.jpg,1,0,train\nb.jpg,1,1,test\n",
    ],
)
def test_a_split_is_told_from_the_class_train(tmp_path, text):
    assert tags_of(read_table(tmp_path, text)) == {"a.jpg": ["train"]}


def test_a_held_out_image_comes_back_neither_with_boxes_nor_untagged(tmp_path):
    boxes = coco({name: [("fox", [1, 1, 9, 9])] for name in ("a.jpg", "b.jpg")})
    table = "image,tags,split\na.jpg,fox,train\nb.jpg,fox,test\n"
    lay_out(tmp_path, ABC, {"t.csv": table, "x.json": boxes})
    others = {"boxes": tmp_path / "x.json", "untagged": tmp_path / "p"}
    folder = read_tagged_folder(tmp_path / "p", tmp_path / "t.csv", **others)
    assert tags_of(folder) == {"a.jpg": ["fox"], "c.jpg": []}


def test_the_files_of_tools_hold_out_their_splits_too(tmp_path):
    splits = {"a.jpg": "train", "b.jpg": "test"}
    images = [f'<image name="{x}" subset="{splits[x]}"><tag label="fox"/></image>' for x in splits]
    tasks = [studio_task(x, ("kind", "choices", {"choices": ["fox"]})) for x in splits]
    content = coco(dict.fromkeys(splits, ("fox",)))
    for task, image, split in zip(tasks, content["images"], splits.values(), strict=True):
        task["data"]["split"] = image["split"] = split
    cvat = f"<annotations>{''.join(images)}</annotations>"
    for name, file in (("t.xml", cvat), ("tasks.json", tasks), ("coco.json", content)):
        assert tags_of(read_table(tmp_path, file, name)) == {"a.jpg": ["fox"]}


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        ("red fox,fox,red deer,deer", ["red fox"]),
        ("barn owl,barn swallow,tree owl,tree swallow", ["barn owl"]),
        ("fox cub,fox,wolf cub,wolf,bear cub,bear", ["fox cub"]),
        ("bus person,bus,cat person,cat,horse person,horse", ["bus", "person"]),
        ("cat dog,cat,dog", ["cat", "dog"]),
        ("sea lion,lion,sea otter,otter", None),
        ("red fox,red,fox", None),
    ],
)
def test_a_name_of_two_words_is_not_two_classes(cells, first):
    cells = cells.split(",")
    if first is None:
        with pytest.raises(AmbiguousSpaces):
            split_cells(cells, None)
    else:
        assert [label.name for label in split_cells(cells, None)[0][cells[0]]] == first


def test_a_species_is_not_split_without_asking(tmp_path):
    with pytest.raises(SpdlError, match="'fox squirrel' may be one class"):
        read_table(tmp_path, "image,species\na.jpg,fox squirrel\nb.jpg,fox\nc.jpg,squirrel\n")


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (("fox", "fox.", "Fox!"), {"fox": 3}),
        (("fox;owl.", "owl.", "none."), {"fox": 1, "owl": 2}),
        (("red fox", "red_fox", "red fox."), {"red fox": 3}),
        (("Mus sp.", "Mus spp.", "C++;C"), {"Mus sp.": 1, "Mus spp.": 1, "C++": 1, "C": 1}),
    ],
    ids=str,
)
def test_stray_punctuation_makes_no_class(tmp_path, cells, counts):
    rows = "".join(f"{name}.jpg,{cell}\n" for name, cell in zip("abc", cells, strict=True))
    assert read_table(tmp_path, f"image,tags\n{rows}").class_counts() == counts


def xmp(flat, nested="", name="hierarchicalSubject"):
    def bag(words):
        return f"<r:Bag>{''.join(f'<r:li>{x}</r:li>' for x in words.split())}</r:Bag>"

    spaces = 'xmlns:r="rdf" xmlns:t="tool" xmlns:dc="http://purl.org/dc/elements/1.1/"'
    return f"<x {spaces}><dc:subject>{bag(flat)}</dc:subject><t:{name}>{bag(nested)}</t:{name}></x>"


@pytest.mark.parametrize(
    "keywords",
    [
        ("fox changed jpg", "fox darktable|changed darktable|format|jpg"),
        ("fox darktable format jpg exported",),
        ("animal mammal fox", "animal animal|mammal animal|mammal|fox"),
        ("animal fox", "animal/fox _Digikam_Internal_Tags_/Color", "TagsList"),
        ("animal|fox darktable|format|nef",),
    ],
    ids=lambda keywords: keywords[0],
)
def test_only_the_lowest_of_a_persons_keywords_are_classes(tmp_path, keywords):
    lay_out(tmp_path, "a.jpg", {"a.jpg.xmp": xmp(*keywords)})
    assert check(tmp_path, keywords=True)["classes"] == {"fox": 1}


def test_a_parent_alone_leaves_the_classes_under_it_unknown(tmp_path):
    lay_out(tmp_path, "a.jpg b.jpg", {"a.xmp": xmp("", "animal|fox"), "b.xmp": xmp("animal")})
    summary = check(tmp_path, keywords=True)
    assert (summary["classes"], summary["unknown"]) == ({"fox": 1}, {"fox": 1})
    assert check(tmp_path, keywords=True, keep_tags="animal")["classes"] == {"animal": 2, "fox": 1}


@pytest.mark.parametrize(
    ("encoding", "name"), [("GBK", "狐狸"), ("ISO-8859-2", "łoś"), ("UTF-16", "Möwe")]
)
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding, name):
    start = f'<?xml version="1.0" encoding="{encoding}"?>'
    cvat = f'<annotations><image name="a.jpg"><tag label="{name}"/></image></annotations>'
    texts = {"voc/a.xml": voc(name), "cvat.xml": cvat, "p/a.xmp": xmp(name)}
    lay_out(tmp_path, "p/a.jpg", {x: (start + text).encode(encoding) for x, text in texts.items()})
    for source in {"tags": tmp_path / "voc"}, {"tags": tmp_path / "cvat.xml"}, {"keywords": True}:
        assert check(tmp_path / "p", **source)["classes"] == {name: 1}


def test_xml_cannot_pull_in_another_file(tmp_path):
    entity = f'<!DOCTYPE a [<!ENTITY x SYSTEM "{tmp_path}/private">]>'
    cvat = '<annotations><image name="a.jpg"><tag label="fox">&x;</tag></image></annotations>'
    files = {"private": "fox", "voc/a.xml": entity + voc("&x;"), "cvat.xml": entity + cvat}
    lay_out(tmp_path, "p/a.jpg", files)
    for name in ("voc", "cvat.xml"):
        with pytest.raises(SpdlError, match="is not valid XML"):
            check(tmp_path / "p", tags=tmp_path / name)


def test_the_other_pages_of_a_tiff_are_named(tmp_path):
    data, page = io.BytesIO(), Image.new("L", (40, 40))
    page.save(data, "TIFF", save_all=True, append_images=[page])
    lay_out(tmp_path, "owl/b.jpg", {"fox/a.tif": data.getvalue()})
    assert "'fox/a.tif': only the first of its 2 pages" in " ".join(check(tmp_path)["notes"])


@pytest.mark.parametrize(
    ("source", "files"),
    [
        (
            "t.json",
            {"t.json": coco({"a.jpg": [("fox", [1, 1, 9, 9])], "b.jpg": [("fox", [0] * 4)]})},
        ),
        ("x", {"x/a.xml": voc("fox"), "x/b.xml": voc(("fox", [-1] * 4))}),
        ("x", {"x/a.txt": "0 .5 .5 .2 .2", "x/b.txt": "0 0 0 0 0", "x/classes.txt": "fox"}),
        ("t.csv", {"t.csv": 'image,label,bbox\na.jpg,fox,"[1,1,9,9]"\nb.jpg,fox,"[0, 0, 0, 0]"'}),
    ],
)
def test_a_box_of_zeros_beside_real_ones_is_no_tag_in_any_format(tmp_path, source, files):
    lay_out(tmp_path, "p/a.jpg p/b.jpg", files)
    found = tags_of(read_tagged_folder(tmp_path / "p", tmp_path / source))
    assert found == {"a.jpg": ["fox"], "b.jpg": []}


def test_a_file_with_nothing_but_boxes_of_zeros_gives_tags(tmp_path):
    lay_out(tmp_path, "a.jpg", {"t.json": coco({"a.jpg": [("fox", [0] * 4)]})})
    assert tags_of(read_tagged_folder(tmp_path, tmp_path / "t.json")) == {"a.jpg": ["fox"]}
