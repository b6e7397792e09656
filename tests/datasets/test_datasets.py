import shutil
import uuid

import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances
from detectron2.structures import BoxMode
from scipy.io import savemat

from spdl_d2 import ScoredBoxes, SelfPacedTrainer, SpdlError
from spdl_d2.datasets.ilsvrc import register_ilsvrc
from spdl_d2.datasets.registered import check_registered_set, load_ground_truth, load_tagged_set
from spdl_d2.datasets.voc import register_voc
from spdl_d2.evaluation.datasets import score_dataset
from tests.helpers import register_toy, toy_config, voc_xml, write, write_image
from tests.readers.layouts import coco, lay_out, voc


def move_sets(word, register, root):
    for name in [name for name in DatasetCatalog if name.startswith(f"spdl_{word}")]:
        DatasetCatalog.remove(name)
        MetadataCatalog.remove(name)
    register(root)


def test_records_have_tags_and_no_boxes(toy):
    records = load_tagged_set((register_toy(toy),)).records
    assert [record.tags for record in records[:4]] == [[0], [1], [0], [0, 1]]
    assert all(record.verified is None for record in records)


def test_a_missing_set_says_how_to_get_it(tmp_path):
    with pytest.raises(SpdlError, match=r"trainval\.txt.*DETECTRON2_DATASETS.*download_voc"):
        load_tagged_set((register_toy(tmp_path),))
    with pytest.raises(SpdlError, match="No data set 'nothing'"):
        load_tagged_set(("nothing",))


@pytest.mark.parametrize("year", [2010, 2012])
def test_private_test_sets_get_the_servers_result_files(toy, tmp_path, year):
    shutil.copytree(toy, tmp_path / f"VOC{year}", ignore=shutil.ignore_patterns("Annotations"))
    move_sets("voc", register_voc, tmp_path)
    name, found = f"spdl_voc_{year}_test", ScoredBoxes([[0, 1, 20, 30]], [7], [0.25])
    results = score_dataset(name, load_tagged_set((name,)), [found] * 3, tmp_path)
    files = tmp_path / f"results/VOC{year}/Main"
    assert results["mAP"] is None
    assert len(list(files.iterdir())) == 20
    assert (
        (files / "comp4_det_test_cat.txt")
        .read_text()
        .startswith("009 0.25000000 1.0 2.0 20.0 30.0\n")
    )


def test_ilsvrc_in_the_devkits_layout(tmp_path):
    root = tmp_path / "ILSVRC2013"
    lists = root / "ILSVRC2013_devkit/data/det_lists"
    write(lists / "train_pos_1.txt", "n01_5\n")
    write(lists / "train_pos_2.txt", "n02_7\nn01_5\n")
    write(lists / "val2.txt", "ILSVRC2012_val_1 1\nILSVRC2013_val_2 2\n")
    synsets = np.array([("n01", "ant"), ("n02", "wine bottle")], [("WNID", "O"), ("name", "O")])
    savemat(lists.parent / "meta_det.mat", {"synsets": synsets})
    for name in (
        "train/n01/n01_5",
        "train/n02/n02_7",
        "val/ILSVRC2012_val_1",
        "val/ILSVRC2013_val_2",
    ):
        write_image(root / f"ILSVRC2013_DET_{name}.JPEG")
    write(
        root / "ILSVRC2013_DET_bbox_val/ILSVRC2012_val_1.xml", voc_xml([("n02", (0, 0, 9, 9), 0)])
    )
    write(root / "ILSVRC2013_DET_bbox_val/ILSVRC2013_val_2.xml", voc_xml([]))
    move_sets("ilsvrc", register_ilsvrc, tmp_path)
    assert load_tagged_set(("spdl_ilsvrc_2013_train",)).tags == [[0, 1], [1]]
    val = load_tagged_set(("spdl_ilsvrc_2013_val2",))
    assert val.tags == [[1], []]
    # IoU 100 / 289 is a hit on so small an object: the rule asks for 100 / 400.
    found = [ScoredBoxes([[0, 0, 17, 17]], [1], [0.9]), ScoredBoxes([[0, 0, 9, 9]], [1], [0.1])]
    assert score_dataset("spdl_ilsvrc_2013_val2", val, found, tmp_path)["AP"] == {
        "wine bottle": 100
    }


def test_coco_trains_and_its_own_boxes_score_100(real_data, toy, tmp_path):
    folder = real_data / "coco_small"
    register_coco_instances("small", {}, str(folder / "instances.json"), str(folder / "images"))
    images = load_tagged_set(("small",))
    truths = load_ground_truth(["small"], images.records, images.classes)
    found = [ScoredBoxes(x.boxes, x.classes, np.ones(len(x.boxes)))[~x.crowd] for x in truths]
    results = score_dataset("small", images, found, tmp_path)
    assert (results["mAP"], results["COCO"]["AP"]) == pytest.approx((100, 100))
    assert set(results["AP"].values()) == {100}
    sets = ["DATASETS.TRAIN", ["small"], "DATASETS.TEST", ["small"], "SPDL.ITERATIONS", 1]
    stage = SelfPacedTrainer(toy_config(toy, tmp_path / "run", *sets)).train()["stages"][0]
    assert stage["selected_images"] == sum(map(bool, images.tags)) < 20
    assert stage["mAP"] == stage["COCO"]["AP50"]


def register(entries, classes=("fox", "owl")):
    name = f"own_{uuid.uuid4().hex}"
    DatasetCatalog.register(name, lambda: entries)
    MetadataCatalog.get(name).thing_classes = list(classes)
    return name


def entry(path, box=(10, 10, 30, 30), label=0, **more):
    annotation = {"bbox": list(box), "bbox_mode": BoxMode.XYXY_ABS, "category_id": label}
    return {"file_name": str(path), "annotations": [annotation], **more}


def test_sets_that_share_an_id_keep_their_own_ground_truth_and_names(tmp_path):
    lay_out(tmp_path, "a/1.jpg b/1.jpg")
    boxes = [[0, 0, 9, 9], [5, 5, 20, 20]]
    paths = tmp_path / "a/1.jpg", tmp_path / "b/1.jpg"
    names = tuple(
        register([entry(x, box, image_id=1)]) for x, box in zip(paths, boxes, strict=True)
    )
    images = load_tagged_set(names)
    truths = load_ground_truth(names, images.records, images.classes)
    assert [truth.boxes[0].tolist() for truth in truths] == boxes
    assert [record.name for record in images.records] == [f"{name}/1.jpg" for name in names]


def test_names_and_default_ids_tell_folders_apart(tmp_path, toy):
    lay_out(tmp_path, "cat/1.jpg dog/1.jpg")
    name = register([entry(tmp_path / "cat/1.jpg"), entry(tmp_path / "dog/1.jpg", label=1)])
    images = load_tagged_set((name,))
    assert [record.name for record in images.records] == ["cat/1.jpg", "dog/1.jpg"]
    truths = load_ground_truth([name], images.records, images.classes)
    assert [truth.classes.tolist() for truth in truths] == [[0], [1]]
    assert load_tagged_set((register_toy(toy),)).records[0].name == "000.jpg"


# One exact hit, and one with IoU 0.6. At IoU 0.75, recall ends at a half.
FOUND = [ScoredBoxes([[10, 10, 30, 30]], [0], [0.9]), ScoredBoxes([[10, 10, 30, 22]], [0], [0.8])]


@pytest.mark.parametrize("corners", [(11, 11, 30, 30), (11.2, "11.0", 29.9, 30), (30, 11, 11, 30)])
def test_voc_scores_with_no_pose_fractions_spaces_or_swapped_corners(tmp_path, corners):
    files = {f"Annotations/yard shot {x}.xml": voc(("bird", corners)) for x in (1, 2)}
    files["ImageSets/Main/test.txt"] = "\ufeffyard shot 1\r\nyard shot 2\r\n"
    lay_out(tmp_path, ["JPEGImages/yard shot 1.jpg", "JPEGImages/yard shot 2.png"], files)
    name = register_toy(tmp_path, "test")
    assert ["swapped" in note for note in check_registered_set(name)] == [True] * (corners[0] == 30)
    results = score_dataset(name, load_tagged_set((name,)), FOUND, tmp_path)
    assert (results["mAP"], results["AP75"]) == pytest.approx((100, 600 / 11))


def register_coco(root, content):
    name = f"own_{uuid.uuid4().hex}"
    lay_out(root, "1.jpg 2.jpg", {"x.json": content})
    register_coco_instances(name, {}, str(root / "x.json"), str(root))
    return name


def test_coco_scores_with_no_area_or_iscrowd_an_id_of_0_and_swapped_corners(tmp_path):
    objects = {"1.jpg": [("fox", [10, 10, 20, 20])], "2.jpg": [("fox", [30, 30, -20, -20])]}
    name = register_coco(tmp_path, coco(objects))
    assert (
        "swapped corners are put in order, in 1 image(s): '2.jpg'" in check_registered_set(name)[0]
    )
    results = score_dataset(name, load_tagged_set((name,)), FOUND, tmp_path)
    assert (results["mAP"], results["AP75"]) == pytest.approx((100, 5100 / 101))


def test_a_coco_file_that_detectron2_refuses_is_named(tmp_path):
    content = coco({"1.jpg": [("fox", [1, 1, 5, 5])] * 2})
    content["annotations"][1]["id"] = 0
    with pytest.raises(SpdlError, match=r"x\.json.*not unique"):
        check_registered_set(register_coco(tmp_path, content))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([], "needs images"),
        ([{"image_id": 1}], "needs a 'file_name'"),
        ([entry("a.jpg", image_id=1), entry("b.jpg", image_id=1)], "share an image_id: '1'"),
        ([entry("a.jpg", label=2)], "'a.jpg' has the class 2"),
        ([entry("a.jpg", box=(1, 2, 3))], "'a.jpg' is not four numbers"),
        ([{"file_name": "a.jpg", "annotations": [{"bbox": [1, 2, 3, 4]}]}], "bbox_mode"),
        ([{"file_name": "a.jpg", "tags": ["fox"]}], "needs class numbers"),
    ],
)
def test_a_faulty_set_is_refused_before_training(entries, message):
    with pytest.raises(SpdlError, match=message):
        check_registered_set(register(entries))
