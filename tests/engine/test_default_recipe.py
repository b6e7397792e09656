import numpy as np
import pytest
from detectron2.engine import HookBase

from spdl_d2 import SelfPacedTrainer
from spdl_d2.inference.detector import load_detector
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import assert_same_model, toy_config, write_toy_set


@pytest.fixture(scope="module")
def toy_set(tmp_path_factory):
    return write_toy_set(tmp_path_factory.mktemp("toy"))


def test_small_objects_get_tiles_which_the_finished_detector_keeps(toy_set, tmp_path):
    settings = ["SPDL.PATCHES", 6, "SPDL.TILES.PATCHES", 12, "SPDL.ITERATIONS", 1]
    SelfPacedTrainer(toy_config(toy_set, tmp_path, *settings, config="default")).train()
    run, detector = ModelFolder(tmp_path), load_detector(tmp_path, "cpu")
    assert detector.model.resize.patches > 12 and detector.model.tiles_per_side == 2
    for record, labels in zip(run.records(), run.read_boxes("labels.json"), strict=True):
        assert set(labels.classes) == set(record.tags)
    assert detector.detect_array(np.zeros((20, 300, 3), np.uint8)).image_size == (20, 300)


@pytest.mark.parametrize(
    "settings",
    [
        ["SPDL.PROTOCOL", "per_class", "SPDL.FIRST_BOXES.METHOD", "crops"],
        ["MODEL.META_ARCHITECTURE", "SpdlDisc"],
    ],
)
def test_parts_of_the_default_recipe_can_be_replaced(toy_set, tmp_path, settings):
    cfg = toy_config(toy_set, tmp_path, "SPDL.ITERATIONS", 1, *settings, config="default")
    stages = SelfPacedTrainer(cfg).train()["stages"]
    assert len(stages) == 2 and stages[-1]["selected_images"] > 0


def test_a_resumed_run_keeps_the_resolution_that_it_chose(toy_set, tmp_path):
    class Interrupt(HookBase):
        def after_step(self):
            if self.trainer.iter == 5:
                raise KeyboardInterrupt

    settings = ["SPDL.PATCHES", 6, "SPDL.TILES.PATCHES", 12, "SPDL.ITERATIONS", 1]
    whole = toy_config(toy_set, tmp_path / "whole", *settings, config="default")
    SelfPacedTrainer(whole).train()
    resumed = whole.clone()
    resumed.defrost()
    resumed.OUTPUT_DIR = str(tmp_path / "resumed")
    interrupted = SelfPacedTrainer(resumed)
    interrupted.register_hooks([Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        interrupted.train()
    SelfPacedTrainer(resumed).train()
    assert_same_model(tmp_path / "whole", tmp_path / "resumed")


def test_a_large_set_is_measured_on_a_sample(toy_set, tmp_path, monkeypatch):
    monkeypatch.setenv("SPDL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("spdl_d2.engine.prepare._MEASURED_IMAGES", 2)
    monkeypatch.setattr("spdl_d2.engine.prepare._MEASURED_A_CLASS", 2)
    settings = ["SPDL.PATCHES", 6, "SPDL.TILES.PATCHES", 12, "SPDL.ITERATIONS", 0]
    cfg = toy_config(toy_set, tmp_path / "run", *settings, "DATASETS.TEST", [], config="default")
    SelfPacedTrainer(cfg).train()
    folders = (tmp_path / "cache").glob("*/features-*")
    coarse, fine = sorted(len(list(x.rglob("*.npz"))) for x in folders)
    assert coarse <= 6 and fine == len(ModelFolder(tmp_path / "run").records()) > 10
