"""Which folders are classes, and which mean that nothing is there."""

import pytest

from spdl_d2 import SpdlError, check
from tests.readers.layouts import coco, lay_out


def check_folders(root, folders, files=None, **options):
    summary = check(
        lay_out(root, [f"{x}/{n}.jpg" for n, x in enumerate(folders.split())], files), **options
    )
    return sorted(summary["classes"]), summary["negatives"]


@pytest.mark.parametrize(
    "folders",
    [
        *(f"crack {x}" for x in ("good", "OK", "Normal", "pass", "no_defect", "defect-free")),
        *(f"crack {x}" for x in ("good_parts", "Negative-Samples", "conforming", "undamaged")),
        *("glioma notumor", "yes no", "MT_Crack MT_Free", "def_front ok_front", "1_bent 0_normal"),
        "hot_dog not_hotdog",
    ],
)
def test_words_for_a_sound_part_are_negatives(tmp_path, folders):
    assert check_folders(tmp_path, folders) == (folders.split()[:1], 1)


@pytest.mark.parametrize(
    "folders",
    [
        "helmet no_helmet",
        "bus_parking no_parking",
        "goods passenger",
        "fox good_dog",
        "empty_shelf fox",
    ],
)
def test_names_that_only_hold_such_a_word_are_classes(tmp_path, folders):
    assert check_folders(tmp_path, folders) == (folders.split(), 0)


def test_the_user_has_the_last_word_on_negatives(tmp_path):
    options = {"negative_tags": "Bare Soil,grass", "keep_tags": "ok"}
    assert check_folders(tmp_path / "a", "ok weed bare_soil grass", **options) == (
        ["ok", "weed"],
        2,
    )
    boxes = coco({"0.jpg": [("fox", [1, 1, 9, 9])], "1.jpg": [("owl", [1, 1, 9, 9])]})
    options = {"boxes": tmp_path / "b/x.json", "negative_tags": ["owl"]}
    assert check_folders(tmp_path / "b", ". .", {"x.json": boxes}, **options) == (["fox"], 1)
    with pytest.raises(SpdlError, match="Both --keep-tags and --negative-tags name 'ok'"):
        check(tmp_path, keep_tags="ok", negative_tags="OK")


@pytest.mark.parametrize(
    ("folders", "negatives"),
    [
        ("StationA/fox StationA/owl StationB/fox", 0),
        ("2024-03/cam1/fox 2024-04/cam2/owl empty", 1),
        ("north/fox north/blank south/owl", 1),
        ("SiteB/fox site_z/owl", 0),
        ("fox/StationA fox/StationB owl/StationA", 0),
        ("fox/2023/100RECNX owl/2023/100RECNX", 0),
        ("animals/fox animals/owl empty", 1),
        ("fox/den owl/nest", 0),
        ("fox fox/cubs owl/cubs", 0),
    ],
)
def test_the_level_of_the_classes_is_found(tmp_path, folders, negatives):
    assert check_folders(tmp_path, folders) == (["fox", "owl"], negatives)


def test_a_plural_is_no_numbered_place(tmp_path):
    folders = "cards/red cards/old clips/bent"
    assert check_folders(tmp_path, folders) == (["cards", "clips"], 0)


def test_two_levels_that_could_hold_the_classes_need_a_choice(tmp_path):
    folders = "north/fox north/owl south/fox"
    with pytest.raises(SpdlError, match="--keep-tags north or --keep-tags fox"):
        check_folders(tmp_path, folders)
    assert check_folders(tmp_path, folders, keep_tags="fox")[0] == ["fox", "owl"]
    assert check_folders(tmp_path, folders, keep_tags="north")[0] == ["north", "south"]


@pytest.mark.parametrize(
    ("table", "classes"),
    [
        ("image,species\n0.jpg,fox\n1.jpg,owl\n2.jpg,fox", ["fox", "owl"]),
        ("image,species\n0.jpg,fox", ["north", "south"]),
        ("image,label\n0.jpg,0\n1.jpg,0\n2.jpg,1", ["north", "south"]),
        ("image,width\n0.jpg,100\n1.jpg,100\n2.jpg,100", ["north", "south"]),
        ("image,sharp,wet\n0.jpg,1,0\n1.jpg,0,1\n2.jpg,1,1", None),
    ],
)
def test_a_file_of_tags_beside_the_folders_comes_first(tmp_path, table, classes):
    arguments = tmp_path, "north north south", {"survey.csv": table}
    if classes is None:
        with pytest.raises(SpdlError, match=r"columns of .*survey\.csv, or the folders"):
            check_folders(*arguments)
    found = check_folders(*arguments, keep_tags=None if classes else "north")[0]
    assert found == (classes or ["north", "south"])


def test_an_exports_crops_are_not_a_persons_tags(tmp_path):
    crops = ["crops/fox/a_1.jpg", "crops/owl/a_2.jpg"]
    lay_out(tmp_path, crops, {".spdl-export": dict.fromkeys(crops, "digest")})
    for folder in (tmp_path, tmp_path / "crops"):
        with pytest.raises(SpdlError, match=r"No tags were found.*spdl's own exports"):
            check(folder)
        assert check(folder, accept_predictions=True)["classes"] == {"fox": 1, "owl": 1}


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [("1.dcm", b"", "DICOM"), ("IM0001", bytes(128) + b"DICM", "DICOM"), ("1.CR2", b"", "RAW")],
)
def test_files_that_are_not_read_are_named_and_cost_no_class_in_silence(
    tmp_path, name, content, kind
):
    files = {f"fox/{name}": content, "fox/a.NEF": b"", "fox/LICENSE": "x", "videos/1.mp4": b""}
    summary = check(lay_out(tmp_path, "fox/a.jpg owl/b.jpg", files))
    assert [x["file"] for x in summary["skipped"]] == [f"fox/{name}"]
    lay_out(tmp_path, "", {f"elk/{name}": content})
    for folder in (tmp_path, tmp_path / "elk"):
        with pytest.raises(SpdlError, match=f"elk.*{name}: {kind} files are not read"):
            check(folder)
