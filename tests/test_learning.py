"""That the detector learns, with the real backbone, on a coarse grid and in few steps."""

from spdl_d2 import SelfPacedTrainer
from spdl_d2.config_files import load_config
from spdl_d2.runs.extents import read_extents
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import python, read_json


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
