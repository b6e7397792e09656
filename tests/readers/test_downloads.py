"""Finding the training split and its labels, and passing over what is not the user's data."""

import pytest

from spdl_d2 import SpdlError
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions
from tests.readers.layouts import coco, lay_out, notes_of, tags_of, voc, yolo

TABLE = "image,tags\n1.jpg,fox\n2.jpg,owl\n"
OTHER_TABLE = "image,tags\n1.jpg,elk\n"
COCO, OTHER_COCO = coco({"1.jpg": ["fox"], "2.jpg": ["owl"]}), coco({"1.jpg": ["owl"]})
NAMES = "names: [fox, owl]\n"


def splits(train, val):
    """The held-out image has the name of a training image."""
    return f"{train}/1.jpg {train}/2.jpg {val}/1.jpg"


def per_image(train, val, suffix, make):
    contents = {f"{train}/1": make(0), f"{train}/2": make(1), f"{val}/1": make(1)}
    return {name + suffix: content for name, content in contents.items()}


def voc_of(number):
    return voc(("fox", "owl")[number])


DOWNLOADS = {
    "class folders": ("train/fox/1.jpg train/owl/2.jpg val/elk/1.jpg test/1.jpg", {}),
    "wrapped": ("set/images/Training Set/fox/1.jpg set/images/Training Set/owl/2.jpg", {}),
    "doubled": ("seg_train/seg_train/fox/1.jpg seg_train/seg_train/owl/2.jpg seg_test/x/1.jpg", {}),
    "splits in classes": ("fox/train/1.jpg owl/train/2.jpg fox/test/3.jpg", {}),
    "no train folder": ("fox/1.jpg owl/images/2.jpg test/1.jpg unlabeled/4.jpg", {}),
    "beside other images": ("train/fox/1.jpg train/owl/2.jpg misc/3.jpg", {}),
    "a list of files": ("train/fox/1.jpg train/owl/2.jpg", {"train.csv": "id,bytes\n1,200"}),
    "wrapper": ("PetImages/fox/1.jpg PetImages/owl/2.jpg", {}),
    "roboflow coco": (
        splits("train", "valid"),
        {"train/_annotations.coco.json": COCO, "valid/_annotations.coco.json": OTHER_COCO},
    ),
    "roboflow voc": (splits("train", "valid"), per_image("train", "valid", ".xml", voc_of)),
    "roboflow yolo": (
        splits("train/images", "valid/images"),
        per_image("train/labels", "valid/labels", ".txt", yolo)
        | {"data.yaml": NAMES + "train: ../train/images\nval: ../valid/images", "README.txt": "hi"},
    ),
    "ultralytics": (
        splits("images/train", "images/val") + " runs/detect/train/results.png",
        per_image("labels/train", "labels/val", ".txt", yolo)
        | {"woods.yaml": NAMES + "path: /home/x/woods\ntrain: images/train"},
    ),
    "yolo with other split names": (
        splits("images/spring", "images/autumn"),
        per_image("labels/spring", "labels/autumn", ".txt", yolo)
        | {"data.yaml": NAMES + "train: [images/spring]\nval: images/autumn"},
    ),
    "darknet": (
        "obj_train_data/1.jpg obj_train_data/2.jpg",
        {"obj_train_data/1.txt": yolo(0), "obj_train_data/2.txt": yolo(1), "obj.names": "fox\nowl"},
    ),
    "coco": (
        splits("train2017", "val2017"),
        {
            "annotations/instances_train2017.json": COCO,
            "annotations/instances_val2017.json": OTHER_COCO,
            "annotations/captions_train2017.json": {"images": []},
        },
    ),
    "kaggle": (
        splits("train_images", "test_images"),
        {"train.csv": TABLE, "test.csv": "image\n1.jpg", "sample_submission.csv": OTHER_TABLE},
    ),
    "kaggle with one table": (splits("train", "test"), {"trainLabels.csv": TABLE}),
    "one folder, two tables": (
        "img/1.jpg img/2.jpg img/3.jpg",
        {"train_labels.csv": TABLE, "val_labels.csv": "image,tags\n3.jpg,elk"},
    ),
    "hugging face": (
        splits("data/train", "data/test"),
        {"data/train/metadata.csv": TABLE, "data/test/metadata.csv": OTHER_TABLE},
    ),
    "a table per camera": (
        "north/1.jpg south/1.jpg",
        {"north/tags.csv": "image,tags\n1.jpg,fox", "south/tags.csv": "image,tags\n1.jpg,owl"},
    ),
    "oddly named": ("photos/1.jpg photos/2.jpg", {"meta/survey 3.csv": TABLE, "x.json": [1]}),
    "vocdevkit": (
        [f"VOC2007/{x}" for x in ("JPEGImages/1.jpg", "JPEGImages/2.jpg", "JPEGImages/3.jpg")]
        + ["VOC2007/SegmentationClass/1.png"],
        {f"VOC2007/Annotations/{x + 1}.xml": voc_of(x % 2) for x in range(3)}
        | {"VOC2007/ImageSets/Main/trainval.txt": "1\n2", "VOC2007/ImageSets/Main/test.txt": "3"},
    ),
    "thumbnails": (
        "fox/1.jpg owl/2.jpg fox/@eaDir/1.jpg/SYNOPHOTO_THUMB_M.jpg #recycle/3.jpg "
        "owl/Thumbs/2s.jpg thumbnails/1.jpg Previews.lrdata/0/1.jpg fox/.picasaoriginals/1.jpg",
        {},
    ),
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_the_root_of_a_download_gives_its_training_split(tmp_path, name):
    folder = read_tagged_folder(lay_out(tmp_path, *DOWNLOADS[name]))
    assert (list(tags_of(folder).values()), folder.skipped) == ([["fox"], ["owl"]], [])


@pytest.mark.parametrize(
    ("name", "images", "tags"),
    [
        ("coco", "train2017", None),
        ("coco", ".", "annotations/instances_train2017.json"),
        ("kaggle", ".", "train.csv"),
        ("ultralytics", "images", None),
        ("ultralytics", "images/train", None),
        ("ultralytics", "images/train", "labels"),
        ("ultralytics", ".", "woods.yaml"),
        ("roboflow yolo", "train", None),
        ("roboflow yolo", "train/images", "data.yaml"),
        ("roboflow coco", ".", "train/_annotations.coco.json"),
    ],
)
def test_other_ways_into_a_download(tmp_path, name, images, tags):
    lay_out(tmp_path, *DOWNLOADS[name])
    folder = read_tagged_folder(tmp_path / images, tags and tmp_path / tags)
    assert (list(tags_of(folder).values()), folder.skipped) == ([["fox"], ["owl"]], [])


@pytest.mark.parametrize("name", ["roboflow coco", "roboflow voc", "roboflow yolo", "coco"])
def test_the_split_is_named_and_can_be_chosen(tmp_path, name):
    lay_out(tmp_path, *DOWNLOADS[name])
    assert "The split 'train' is used: 2 of the 3 images" in notes_of(read_tagged_folder(tmp_path))
    for split, expected in {"val": [["owl"]], "all": [["fox"], ["owl"], ["owl"]]}.items():
        folder = read_tagged_folder(tmp_path, options=TagOptions(split=split))
        assert list(tags_of(folder).values()) == expected
    with pytest.raises(SpdlError, match="'test'"):
        read_tagged_folder(tmp_path, options=TagOptions(split="test"))


@pytest.mark.parametrize(
    "images", ["train/1.jpg valid/2.jpg", "images/1.jpg", "train/images/1.jpg"]
)
def test_a_splits_name_is_never_a_class(tmp_path, images):
    with pytest.raises(SpdlError, match="No tags were found"):
        read_tagged_folder(lay_out(tmp_path, images))


@pytest.mark.parametrize(
    ("images", "classes"),
    [
        ("bus/1.jpg train/1.jpg", ["bus", "train"]),
        ("train/bus/1.jpg train/train/1.jpg val/bus/1.jpg", ["bus", "train"]),
        ("valid/1.jpg invalid/1.jpg", ["invalid", "valid"]),
        ("thumbs/1.jpg fingers/1.jpg", ["fingers", "thumbs"]),
        ("fox/1.jpg empty/1.jpg", ["fox"]),
    ],
)
def test_classes_that_only_look_like_something_else(tmp_path, images, classes):
    assert read_tagged_folder(lay_out(tmp_path, images)).classes == classes


@pytest.mark.parametrize("name", ["photos", "long " * 40 + "name"], ids=["short", "long"])
def test_two_files_that_could_hold_the_tags_need_a_choice(tmp_path, name):
    lay_out(tmp_path / name, "1.jpg 2.jpg", {"first.csv": TABLE, "second.csv": OTHER_TABLE})
    with pytest.raises(SpdlError, match=r"first\.csv.*second\.csv.*--tags"):
        read_tagged_folder(tmp_path / name)


def test_yolos_path_is_followed_and_an_image_with_no_file_is_a_background(tmp_path):
    files = {
        "cfg/woods.yaml": NAMES + "path: ../sets/woods\ntrain: images/train",
        "sets/woods/labels/train/1.txt": yolo(1),
        "sets/woods/labels/val/2.txt": yolo(0),
    }
    root = lay_out(tmp_path, [f"sets/woods/images/train/{x}.jpg" for x in "12"], files)
    folder = read_tagged_folder(root / "sets/woods/images/train", root / "cfg/woods.yaml")
    assert (tags_of(folder), folder.classes) == ({"1.jpg": ["owl"], "2.jpg": []}, ["fox", "owl"])
    assert "makes them backgrounds" in notes_of(folder)


def test_a_few_boxed_images_do_not_displace_the_class_folders(tmp_path):
    files = {"fox/1.txt": yolo(0), "fox/classes.txt": "fox\nowl"}
    folder = read_tagged_folder(lay_out(tmp_path, "fox/1.jpg fox/2.jpg owl/3.jpg", files))
    assert (folder.class_counts(), folder.negatives) == ({"fox": 2, "owl": 1}, 0)
    assert "pass --boxes" in notes_of(folder)


@pytest.mark.parametrize("out", ["p/found/", "p/", "p/fox/"])
@pytest.mark.parametrize(
    "export",
    [
        {"Annotations/fox/1.xml": voc("elk"), "Annotations/owl/2.xml": voc("elk")},
        {"annotations.json": coco({"fox/1.jpg": ["elk"], "owl/2.jpg": ["elk"]}, ("elk",))},
        {"labels/fox/1.txt": yolo(0), "labels/owl/2.txt": yolo(0), "classes.txt": "elk"},
    ],
    ids=["voc", "coco", "yolo"],
)
def test_an_export_among_the_images_is_read_only_when_named(tmp_path, out, export):
    receipt = dict.fromkeys([*export, "images/fox/1.jpg"], "digest")
    files = {out + name: text for name, text in (export | {".spdl-export": receipt}).items()}
    files |= {"p/run/run.json": {}, "p/run/config.yaml": "", "p/run/tags.csv": OTHER_TABLE}
    lay_out(tmp_path, f"p/fox/1.jpg p/owl/2.jpg {out}images/fox/1.jpg p/run/x.png", files)
    folder = read_tagged_folder(tmp_path / "p")
    assert (tags_of(folder), folder.unmentioned) == (
        {"fox/1.jpg": ["fox"], "owl/2.jpg": ["owl"]},
        0,
    )
    assert "Passed over spdl's own exports" in notes_of(folder)
    assert read_tagged_folder(tmp_path / "p", tmp_path / out).class_counts() == {"elk": 2}


def test_an_export_beside_the_images_is_not_their_labels(tmp_path):
    files = {"labels/fox/1.txt": yolo(0), ".spdl-export": {"labels/fox/1.txt": "digest"}}
    assert read_tagged_folder(lay_out(tmp_path, "images/fox/1.jpg", files) / "images").classes == [
        "fox"
    ]
