import pytest
from detectron2.data import MetadataCatalog

from spdl_d2 import SelfPacedTrainer
from spdl_d2.config_files import load_config
from spdl_d2.modeling.backbones import convnets
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import ROOT, register_toy, slim_convnet, tiny_sam_settings, toy_config

CONFIGS = sorted(
    str(x.relative_to(ROOT / "configs")) for x in (ROOT / "configs").rglob("[!B]*.yaml")
)
SHORT = ["SPDL.ITERATIONS", 1, "SPDL.INIT.MIN_STEPS", 2, "SPDL.MIN_STEPS", 2, "SPDL.EPOCHS", 0]
SMALL_NETWORK = {
    "INPUT.MIN_SIZE_TEST": 64,
    "SPDL.PATCHES": 0,
    "SPDL.TRAIN_SUBSET": 3,
    "SPDL.TEST_SUBSET": 1,
    "SPDL.EXTRA_ITERATIONS": 0,
    "SPDL.CLASSIFIER.STEPS": 1,
    "SPDL.CLASSIFIER.CROP_SIZE": 64,
    "SPDL.CLASSIFIER.LR": 1e-6,
    "SPDL.DISC.CONDITIONAL_EPOCHS": 0.0,
    "SOLVER.BASE_LR": 1e-6,
    "SOLVER.IMS_PER_BATCH": 1,
    "DATALOADER.NUM_WORKERS": 0,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 4,
    "DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN": 4,
    "DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST": 4,
}


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_runs_for_a_few_steps(name, toy, tmp_path, monkeypatch):
    shipped = load_config(name)
    for dataset in (
        *shipped.DATASETS.TRAIN,
        *shipped.DATASETS.TEST,
        *shipped.SPDL.CLASSIFIER.DATASETS,
    ):
        assert dataset in MetadataCatalog
    cfg = toy_config(toy, tmp_path, *SHORT, config=name)
    if cfg.SPDL.MASKS.ENABLED:
        cfg.merge_from_list(tiny_sam_settings(tmp_path / "sam"))
    if name.startswith("paper"):
        monkeypatch.setattr(convnets, "get_model", slim_convnet)
        monkeypatch.setattr(ModelFolder, "save", lambda *_: None)  # They are large.
        cfg.merge_from_list([item for pair in SMALL_NETWORK.items() for item in pair])
        cfg.SPDL.INIT.CLASS_CAPS = [["cat", 1] for _ in cfg.SPDL.INIT.CLASS_CAPS]
        cfg.SPDL.CLASSIFIER.DATASETS = tuple(
            register_toy(toy) for _ in cfg.SPDL.CLASSIFIER.DATASETS
        )
        cfg.SPDL.CLASSIFIER.CLASS_MAP = []
        # Every image has both tags, so that even random weights win the competition.
        cfg.DATASETS.TRAIN = (register_toy(toy, "both"),)
    stages = SelfPacedTrainer(cfg).train()["stages"]
    assert [stage["name"] for stage in stages] == ["W0", "W1"]
    assert stages[1]["selected_images"] > 0 and stages[1]["mAP"] is not None
