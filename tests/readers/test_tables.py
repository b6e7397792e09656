import datetime
import json
import re
import shlex
import unicodedata
from pathlib import Path
from urllib.parse import quote

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2 import SpdlError
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats import documents, rows, table
from spdl_d2.readers.names import ImageIndex
from tests.readers.layouts import ABC, FOX_OWL_NOTHING, lay_out, notes_of, read_table, tags_of


def three_rows(header, first, second, third):
    return f"image,{header}\na.jpg,{first}\nb.jpg,{second}\nc.jpg,{third}\n"


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"'


@pytest.mark.parametrize(
    "cells",
    [
        ("['fox']", "['fox' 'owl']", "[]"),
        ("['fox']", "['fox'\n 'owl']", "[None]"),
        ('["fox"]', '["fox", "owl"]', "[ ]"),
        ("('fox',)", "('fox', 'owl')", "()"),
        ("{'fox'}", "{'fox', 'owl'}", "set()"),
        ("fox", 'c("fox", "owl")', "character(0)"),
        ("{fox}", "{fox,owl}", "{}"),
        ("[fox]", "[fox, owl]", "[]"),
        ("[np.str_('fox')]", "array(['fox', 'owl'], dtype=object)", "array([], dtype=float64)"),
        ("fox", '{"choices": ["fox", "owl"]}', ""),
        ("[{'name': 'fox'}]", "[{'name': 'fox', 'id': 3}, {'name': 'owl', 'id': 4}]", "[]"),
        ('{"fox": true, "owl": false}', '{"fox": 1, "owl": 1}', '{"fox": 0}'),
    ],
    ids=lambda cells: cells[1],
)
def test_lists_and_objects_in_cells_are_not_split_as_text(tmp_path, cells):
    assert tags_of(read_table(tmp_path, three_rows("tags", *map(quoted, cells)))) == FOX_OWL_NOTHING


def test_a_name_in_a_list_keeps_its_commas_and_spaces(tmp_path):
    text = three_rows("tags", quoted("['fox, red']"), quoted("['fox, red' 'barn owl']"), "[]")
    assert read_table(tmp_path, text).classes == ["barn owl", "fox, red"]


@pytest.mark.parametrize(
    "table",
    [
        ("fox,owl", "2,0", "1,13", "0,"),
        ("fox,owl,total,reviewed", "1,0,1,1", "1,1,2,0", "0,0,0,1"),
        ("fox,owl,is_valid,Human verified", "1,0,True,no", "1,1,False,yes", "0,0,False,yes"),
        (
            "fox,owl,width,Patient ID,camera,year",
            *(f"{x},640,7,2,2020" for x in ("1,", "1,1", ",")),
        ),
        ("fox,owl,train,test", "1,0,1,0", "1,1,1,0", "0,0,1,0"),
        ("fox,owl,num_animals", "3,0,3", "1,1,2", "0,0,0"),
        ("fox,owl,animal present", "1,0,1", "1,1,1", "0,0,0"),
        ("fox,owl,Unnamed: 0,notes,site", "x,,0,dark,A", "x,x,1,,A", ",,2,,B"),
        ("fox,owl,No Finding", "1,0,0", "1,1,0", "0,0,1"),
        ("fox,owl", "1,-1", "1,1", "-1,-1"),
        ("fox,owl", "0.9,0.1", "1.0,0.7", "0,0"),
        ("label1,label2", "fox,", "fox,owl", ","),
        ("label,label", "fox,", "fox,owl", ","),
        ("Species,Species 2,count", "fox,,1", "owl,fox,", "empty,,0"),
        ("tags,,", "fox,,", "owl,fox,", ",,"),
        ("tags", "fox", "fox,owl", ""),
        ("tags", "['fox']", "['fox', 'owl']", "[]"),
        ("label,class", "0,fox", "1,fox;owl", "2,none"),
        ("tags,prediction,reviewed", "fox,owl,1", "fox|owl,fox,0", ",fox,1"),
    ],
    ids=lambda table: " ".join(table[:2]),
)
def test_tables_with_one_sensible_reading(tmp_path, table):
    assert tags_of(read_table(tmp_path, three_rows(*table))) == FOX_OWL_NOTHING


@pytest.mark.parametrize(
    "name", ["train", "index", "present", "label", "target", "name", "id card", "class2", "7"]
)
def test_a_class_column_is_not_dropped_for_its_name(tmp_path, name):
    folder = read_table(tmp_path, three_rows(f"fox,{name}", "1,0", "1,1", "0,0"))
    assert folder.class_counts() == {"fox": 2, name: 1}


def test_a_heading_loses_the_apostrophe_that_kept_it_from_being_a_formula(tmp_path):
    folder = read_table(tmp_path, three_rows("fox,'=cat", "1,0", "1,1", "0,0"))
    assert folder.class_counts() == {"fox": 2, "=cat": 1}


def test_every_column_of_roboflows_file_is_a_class(tmp_path):
    text = "filename, Unlabeled, camera, test\na.jpg, 0, 1, 0\nb.jpg, 0, 1, 1\nc.jpg, 1, 0, 0\n"
    folder = read_table(tmp_path, text, "_classes.csv")
    assert tags_of(folder) == {"a.jpg": ["camera"], "b.jpg": ["camera", "test"]}


@pytest.mark.parametrize(
    "table",
    [
        ("animal,reviewed", "fox,yes", "fox;owl,no", ",yes"),
        ("animal,indoors", "fox,1", "fox;owl,0", ",1"),
        ("fox,owl,indoors", "1,0,yes", "1,1,no", "0,0,yes"),
        ("fox,owl,flag", "1,0,0", "1,1,0", "0,0,1"),
        ("fox,owl,n_frames", "1,0,0", "1,1,4", "0,0,2"),
        ("fox,owl,is_dark", "1,0,0", "1,1,0", "0,0,1"),
        ("fox,owl,humidity", "1,0,40", "1,1,60", "0,0,55"),
        ("fox,owl,contrast", "1,0,0.7", "1,1,0.2", "0,0,0.9"),
        ("tags,", "fox,blurry", "fox;owl,", ","),
        ("label,other_label", "fox,", "fox,owl", ","),
        ("label,also", "fox,", "owl,fox", ","),
        ("label,species", "animal,fox", "animal,fox;owl", "empty,"),
    ],
    ids=lambda table: " ".join(table[:2]),
)
def test_a_table_with_several_readings_is_refused_with_flags_that_settle_it(tmp_path, table):
    with pytest.raises(SpdlError, match=r"t\.csv") as refusal:
        read_table(tmp_path, three_rows(*table))
    flags = re.findall(r"--(\w+-columns?) ('[^']+'|(?!if )\w[\w,]*\w)", str(refusal.value))
    readings = []
    for flag, value in flags:
        option = {flag.replace("-", "_"): shlex.split(value)[0]}
        readings.append(tags_of(read_table(tmp_path, three_rows(*table), **option)))
    assert FOX_OWL_NOTHING in readings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (three_rows("tags,site", "fox,A", "fox,owl,B", ",A"), "line 3 has more cells"),
        (three_rows("tags", "fox", quoted('{"a": {"b": 2}}'), ""), "line 3: no tags can be told"),
        (three_rows("tags", "fox", quoted("['fox', 'owl"), ""), "line 3: no tags can be told"),
        (three_rows("tags", *map(quoted, ["[1, 0]", "[1, 1]", "[0, 0]"])), "a 0 or 1 for each"),
        (three_rows("tags", "fox", "[" * 5000 + "]" * 5000, ""), "line 3: no tags can be told"),
        (three_rows("fox,owl", "1,0", "1,many", "0,few"), "'owl' may be something else"),
        (three_rows("bottle,tag", "2,0", "0,1", "0,0"), "--class-columns bottle,tag"),
        ("a.jpg,1,2,30,40,fox\nb.jpg,1,2,30,40,owl\n", "--tag-column 'column 6'"),
        ("a.jpg,fox,train\nb.jpg,owl,test\n", "--tag-column 'column 2'"),
        ("image,file\na.jpg,b.jpg\n", "both 'image' and 'file' name images"),
        ("image,tags\n", "no rows"),
        (bytes(range(256)), "not a text file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(SpdlError, match=rf"t\.csv.*{message}"):
        read_table(tmp_path, text)


def test_the_columns_that_were_used_and_not_are_named(tmp_path):
    folder = read_table(tmp_path, three_rows("tags,site,rain", "fox,A,1", "owl,B,0", ",A,0"))
    assert (
        "Columns used: 'image' (images); 'tags' (tags). Not used: 'site', 'rain'." in folder.notes
    )


@pytest.mark.parametrize("word", ["empty", "Blank", "No Finding", "none", "_background_", "N/A"])
def test_words_for_nothing_make_negatives_unless_they_are_kept(tmp_path, word):
    text = three_rows("tags", "fox", "fox owl\nb.jpg,owl", word)
    folder = read_table(tmp_path, text)
    assert tags_of(folder) == FOX_OWL_NOTHING
    assert f"and not as a class: '{word}'" in notes_of(folder)
    assert tags_of(read_table(tmp_path, text, keep_tags=word.lower()))["c.jpg"] == [word]


@pytest.mark.parametrize(
    ("uncertain", "expected", "note"),
    [
        (None, {"b.jpg": ["owl"], "c.jpg": []}, "1 ('0.9') count as present; 1 ('0.2')"),
        ("yes", {"b.jpg": ["fox", "owl"], "c.jpg": ["owl"]}, "count as present"),
        ("no", {"b.jpg": [], "c.jpg": []}, "count as absent"),
        ("skip", {}, "skip their image"),
    ],
)
def test_uncertain_values(tmp_path, uncertain, expected, note):
    text = three_rows("fox,owl", "1,0", "-1,0.9", "0,0.2")
    folder = read_table(tmp_path, text, uncertain=uncertain)
    assert tags_of(folder) == {"a.jpg": ["fox"]} | expected
    assert note in notes_of(folder)


@pytest.mark.parametrize(
    "text",
    [
        "RootFolder,File,RelativePath,Species\nx,1.jpg,north\\A,fox\nx,1.jpg,south\\A,owl\n",
        "Directory,FileName,Species\nD:/x/north/A,1.jpg,fox\nD:/x/south/A/,1.jpg,owl\n",
        "site,camera,file,label\nnorth,A,1.jpg,fox\nsouth,A,1.jpg,owl\nwest,A,1.jpg,elk\n",
        "filename,path,label\n1.jpg,north/A/1.jpg,fox\n1.jpg,south/A/1.jpg,owl\n",
        "Bild,label\nnorth/A/1.jpg,fox\nsouth/A/1.jpg,owl\n",
        "url,label\nhttps://x.org/north/A/1.jpg?k=1,fox\ns3://x/s%6Futh/A/1.jpg,owl\n",
    ],
    ids=lambda text: text.partition("\n")[0],
)
def test_a_file_name_that_recurs_is_told_apart_by_its_folder(tmp_path, text):
    folder = read_table(tmp_path, text, images="p/north/A/1.jpg p/south/A/1.jpg")
    assert tags_of(folder) == {"north/A/1.jpg": ["fox"], "south/A/1.jpg": ["owl"]}


def test_a_column_of_splits_holds_rows_out(tmp_path):
    text = three_rows("label,split", "fox,train", "owl,valid", "owl,test")
    assert tags_of(read_table(tmp_path, text)) == {"a.jpg": ["fox"]}
    assert tags_of(read_table(tmp_path, text, split="val")) == {"b.jpg": ["owl"]}


@pytest.mark.parametrize(
    "entries",
    [
        [
            {"objects": {"bbox": [[1, 2, 3, 4]] * len(x), "category": x}}
            for x in FOX_OWL_NOTHING.values()
        ],
        [{"annotations": [{"label": tag} for tag in x]} for x in FOX_OWL_NOTHING.values()],
        [{"fox": True}, {"fox": True, "owl": True}, {"fox": None}],
    ],
    ids=["hugging face", "create ml", "sparse"],
)
def test_nested_json(tmp_path, entries):
    entries = [{"file_name": name} | x for name, x in zip(FOX_OWL_NOTHING, entries, strict=True)]
    lines = "\n".join(map(json.dumps, entries))
    assert tags_of(read_table(tmp_path, lines, "t.jsonl")) == FOX_OWL_NOTHING
    assert tags_of(read_table(tmp_path, entries, "t.json")) == FOX_OWL_NOTHING


def test_json_that_maps_each_image_to_its_tags(tmp_path):
    assert tags_of(read_table(tmp_path, FOX_OWL_NOTHING, "t.json")) == FOX_OWL_NOTHING


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", "[" * 100_000),
        ("t.json", '{"images":' * 100_000),
        ("t.jsonl", '{"file": "a.jpg", "tags": ' + "[" * 100_000),
        ("t.yaml", "names: " + "[" * 2000 + "]" * 2000),
    ],
    ids=lambda value: value[:8],
)
def test_deep_nesting_gets_a_message(tmp_path, name, text):
    with pytest.raises(SpdlError, match=rf"{name}.*nested too deeply"):
        read_table(tmp_path, text, name)


@pytest.mark.parametrize("name", ["t.xlsx", "t.xlsm"])
def test_workbooks(tmp_path, name):
    book = openpyxl.Workbook()
    book.active.append(["How to fill this in", "Ask first"])
    sheet = book.create_sheet("Photos")
    day = datetime.date(2024, 1, 2)
    for row in [
        ["Survey"],
        [],
        ["Image", "Tag", "Date"],
        [1, "fox", day],
        [2.0, "fox"],
        [None, "owl"],
    ]:
        sheet.append(row)
    sheet.merge_cells("A5:A6")
    book.save(lay_out(tmp_path, "p/001.jpg p/002.jpg") / name)
    folder = read_tagged_folder(tmp_path / "p", tmp_path / name)
    assert tags_of(folder) == {"001.jpg": ["fox"], "002.jpg": ["fox", "owl"]}
    assert "Sheets used: 'Photos'. Not used: 'Sheet'." in folder.notes
    sheet["XFD1048576"] = "stray"
    book.save(tmp_path / name)
    with pytest.raises(SpdlError, match="the limit is 3,000,000 cells"):
        read_tagged_folder(tmp_path / "p", tmp_path / name)
    with pytest.raises(SpdlError, match="cannot be read as an Excel workbook"):
        read_table(tmp_path, b"PK\x03\x04", name)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (lay_out(tmp_path, ABC) / "t.csv").open("wb") as file:
        file.truncate(documents.MAX_FILE_MB * 10**6 + 1)
    with pytest.raises(SpdlError, match="the limit for such a file is 500 MB"):
        read_tagged_folder(tmp_path / "p", tmp_path / "t.csv")


def test_rows_far_down_a_long_file_are_found_and_missing_images_only_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_SAMPLE_ROWS", 5)
    monkeypatch.setattr(table, "MAX_MISSING_NAMED", 3)
    others = "".join(f"other{number}.jpg,,\n" for number in range(50))
    folder = read_table(tmp_path, f"image,tags,\n{others}X\\A.JPG,fox,\nb,fox,owl\n./c.png,,\n")
    assert tags_of(folder) == FOX_OWL_NOTHING
    assert len(folder.skipped) == 3
    assert "47 more rows" in notes_of(folder)


FILE_NAMES = st.text("aA07 .%?_-é(", min_size=1, max_size=5).map("{}.jpg".format)
RESPELLINGS = [
    str.upper,
    quote,
    lambda name: name.removesuffix(".jpg").lstrip("0"),
    lambda name: unicodedata.normalize("NFD", f" C:\\x\\{name} "),
    lambda name: f"/data/upload/1/0a7c90e0-{quote(name)}",
    lambda name: f"/data/local-files/?d={quote(name)}",
]


@given(st.lists(FILE_NAMES, min_size=1, unique=True))
def test_the_quick_test_of_names_never_rejects_one_that_matches(names):
    index = ImageIndex(Path(), names)
    for spelling in (respell(name) for name in names for respell in RESPELLINGS):
        assert index.may_find(spelling) or not index.find(spelling)
