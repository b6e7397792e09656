"""That the detector learns, with the real backbone, on a coarse grid and in few steps."""

import json

import numpy as np
from PIL import Image, ImageDraw

import spdl_d2
from spdl_d2 import SelfPacedTrainer
from spdl_d2.config_files import load_config
from spdl_d2.runs.extents import read_extents
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.run import open_model
from spdl_d2.seeding.sources.negatives import UnlikeNegatives
from spdl_d2.structures.boxes import iou_xyxy
from tests.helpers import python, read_json, write

BRIEF = {"SPDL.PATCHES": 256, "SPDL.TILES.MAX_IMAGE_PATCHES": 0, "SPDL.ITERATIONS": 0}
BRIEF |= {"SPDL.INIT.MIN_STEPS": 50, "SPDL.FIRST_BOXES.STEPS": 30, "SPDL.EDGES.TUNING_STEPS": 5}


def draw_plates(folder, count, flawed):
    """A plate on a table in each image. Returns each one's box, and that of its stain."""
    random, boxes = np.random.default_rng(flawed), {}
    folder.mkdir(parents=True)
    for index in range(count):
        image = Image.fromarray(random.integers(60, 80, (224, 224, 3), dtype=np.uint8))
        draw, corner = ImageDraw.Draw(image), random.integers(10, 44, 2)
        plate, spot = [*corner, *corner + 170], corner + random.integers(35, 90, 2)
        draw.ellipse(plate, "white", "steelblue", 8)
        if flawed:
            draw.regular_polygon((*(spot + 22).tolist(), 25), 7, random.uniform(0, 90), "brown")
        image.save(folder / f"{index}.png")
        boxes[f"{folder.name}/{index}.png"] = plate, [*spot - 2, *spot + 46]
    return boxes


def share_boxed(run, boxes, which):
    """The share of the images whose one label is the plate (0) or the stain (1)."""
    model = open_model(run)
    pairs = [(y, boxes[x.name]) for x, y in zip(model.records(), model.labels(), strict=True) if y]
    assert len(pairs) == len(boxes)
    return np.mean([iou_xyxy(x.boxes, np.array([y[which]])).min() > 0.5 for x, y in pairs])


def test_a_flaw_is_boxed_and_not_the_object_that_the_negatives_share(tmp_path):
    draw_plates(tmp_path / "plates/good", 10, flawed=False)
    boxes = draw_plates(tmp_path / "plates/stain", 14, flawed=True)
    spdl_d2.train(tmp_path / "plates", tmp_path / "run", settings=BRIEF)
    assert share_boxed(tmp_path / "run", boxes, 1) > 0.85


def test_negatives_of_other_scenes_offer_no_boxes_and_rule_out_none(tmp_path, monkeypatch):
    boxes, random = draw_plates(tmp_path / "set/plate", 14, flawed=False), np.random.default_rng(0)
    (tmp_path / "set/background").mkdir()
    for side in range(3, 9):
        colours = Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8))
        colours.resize((224, 224)).save(tmp_path / f"set/background/{side}.png")
    monkeypatch.delattr(UnlikeNegatives, "offer")
    spdl_d2.train(tmp_path / "set", tmp_path / "run", settings=BRIEF)
    assert share_boxed(tmp_path / "run", boxes, 0) > 0.85


def test_one_boxed_image_that_contradicts_a_run_has_the_class_seeded_anew(tmp_path):
    boxes = draw_plates(tmp_path / "plates/stain", 14, flawed=True)
    spdl_d2.train(tmp_path / "plates", tmp_path / "run", settings=BRIEF)
    assert share_boxed(tmp_path / "run", boxes, 0) > 0.85
    assert read_extents(ModelFolder(tmp_path / "run"))[0].in_doubt
    x1, y1, x2, y2 = map(int, boxes["stain/0.png"][1])
    coco = {
        "images": [{"id": 1, "file_name": "stain/0.png", "width": 224, "height": 224}],
        "categories": [{"id": 1, "name": "stain"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}],
    }
    given = write(tmp_path / "boxes.json", json.dumps(coco))
    spdl_d2.train(tmp_path / "plates", tmp_path / "next", boxes=given, from_run=tmp_path / "run")
    assert share_boxed(tmp_path / "next", boxes, 1) > 0.85
    assert not read_extents(ModelFolder(tmp_path / "next"))[0].in_doubt


def test_the_default_recipe_learns_the_synthetic_set_from_tags(tmp_path):
    settings = {
        "SPDL.TRAIN_SUBSET": 60,
        "SPDL.TEST_SUBSET": 20,
        "SPDL.PATCHES": 140,
        "SPDL.TILES.MAX_IMAGE_PATCHES": 0,
        "SPDL.FIRST_BOXES.ZOOM_PATCHES": 0,
        "SPDL.INIT.MIN_STEPS": 80,
        "SPDL.MIN_STEPS": 20,
        "SPDL.ITERATIONS": 1,
        "SPDL.SCORE_EVERY_STAGE": False,
        "OUTPUT_DIR": str(tmp_path),
    }
    final = SelfPacedTrainer(load_config("demo", settings)).train()["stages"][-1]
    assert final["mAP"] > 60 and final["CorLoc"] > 70


def test_like_objects_that_differ_in_a_small_mark_are_boxed_whole(tmp_path):
    settings = {
        "DATASETS.TRAIN": ["spdl_marked_train"],
        "DATASETS.TEST": [],
        "SPDL.TRAIN_SUBSET": 36,
        "SPDL.PRECISION": "float32",  # With so few images, rounding moves the seed boxes.
        "SPDL.PATCHES": 300,
        "SPDL.TILES.MAX_IMAGE_PATCHES": 0,
        "SPDL.FIRST_BOXES.ZOOM_PATCHES": 0,
        "SPDL.INIT.MIN_STEPS": 60,
        "SPDL.ITERATIONS": 0,
        "OUTPUT_DIR": str(tmp_path),
    }
    results = SelfPacedTrainer(load_config("demo", settings)).train()
    extents = read_extents(ModelFolder(tmp_path))
    assert len(extents) == 3 and not any(x.level == "part" for x in extents)
    # Without the object prior, the seed boxes reach 73.
    assert results["first_boxes_CorLoc"] > 75 and results["stages"][-1]["CorLoc"] > 85


def test_self_paced_learning_learns_from_real_images(real_data, tmp_path):
    settings = "SPDL.PATCHES 192 SPDL.FIRST_BOXES.ZOOM_PATCHES 144 SPDL.FIRST_BOXES.EPOCHS 20 "
    settings += "SPDL.INIT.MIN_STEPS 120 SPDL.MIN_STEPS 20 SPDL.ITERATIONS 1"
    result = python(
        *("tools/train_net.py", "--config-file", "configs/sp_voc07.yaml"),
        *(*settings.split(), "OUTPUT_DIR", tmp_path),
        DETECTRON2_DATASETS=real_data / "voc07_small",
        timeout=600,
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    results = read_json(tmp_path / "results.json")
    assert results["proposal_recall"] > 90
    assert results["stages"][-1]["mAP"] > 50
    assert results["stages"][-1]["CorLoc"] > 70
    assert len(results["stages"][-1]["AP"]) == 5
