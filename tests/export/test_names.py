import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from spdl_d2.export.images import drawing_file
from spdl_d2.export.names import Stems, class_folders, frame_stem

PARTS = ["a", "A", "é", "e\u0301", ".png", ".jpg", "\n", " ", "_000001", "x/", "X/", "海" * 80]


def names(*suffixes):
    parts = st.lists(st.sampled_from(PARTS), max_size=2).map("".join)
    return st.sets(
        st.builds("{}b{}{}".format, parts, parts, st.sampled_from(suffixes)), max_size=30
    )


def are_distinct_files(paths):
    keys = {unicodedata.normalize("NFC", path).casefold() for path in paths}
    fit = all(len(path.rpartition("/")[2].encode()) <= 255 and "\n" not in path for path in paths)
    return fit and len(keys) == len(paths)


@given(names(".jpg", ".JPG", ".png"), names(".mp4", ".mov"))
def test_no_two_images_or_frames_share_a_file(images, videos):
    stems = Stems(images, videos)
    frames = [frame_stem(stems[name], 1) for name in videos]
    assert are_distinct_files([f"{x}.jpeg" for x in (*(stems[name] for name in images), *frames)])
    assert are_distinct_files([drawing_file(name, stems[name]) for name in images])


def test_only_names_that_need_it_are_changed():
    usual = {
        "a (1).jpg": "a (1)",
        "x/1\u202fPM.png": "x/1\u202fPM",
        "b.jpg": "b.jpg",
        "b.png": "b.png",
    }
    stems = Stems([*usual, "b.png.jpg"], ["gate.mp4"])
    assert {name: stems[name] for name in usual} == usual and stems["gate.mp4"] == "gate"
    assert stems["b.png.jpg"].startswith("b.png-")


def test_every_class_gets_one_folder_of_its_own():
    folders = class_folders(["red fox", "..", "a/b", "a_b", "Cat", "cat", "x" * 300])
    assert folders[0] == "red fox" and are_distinct_files(folders)
    assert not any("/" in name or name.startswith(".") for name in folders)
