"""Detectron2's own detectors, trained from tags."""

import numpy as np
import pytest
import torch
from detectron2 import model_zoo
from detectron2.engine import hooks
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

from spdl_d2 import (
    Predictor,
    SelfPacedHook,
    SelfPacedTrainer,
    SpdlError,
    add_spdl_config,
    export_onnx,
    label,
)
from spdl_d2.config_files import apply_settings
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import SMALL_RESNET, TINY, documented_code, read_json, register_toy

ZOO = "COCO-Detection/{}_R_50_FPN_1x.yaml"


def stock_config(toy, out, kind="faster_rcnn", *settings):
    cfg = model_zoo.get_config(ZOO.format(kind))
    add_spdl_config(cfg)
    heads = "MODEL.RETINANET" if kind == "retinanet" else "MODEL.ROI_HEADS"
    own = [f"{heads}.NUM_CLASSES", 2, f"{heads}.SCORE_THRESH_TEST", 0.0, "OUTPUT_DIR", str(out)]
    own += ["DATASETS.TRAIN", [register_toy(toy)], "DATASETS.TEST", [register_toy(toy, "test")]]
    own += ["SOLVER.MAX_ITER", 4, "SPDL.ITERATIONS", 1, "SEED", 0, "MODEL.LOAD_PROPOSALS", False]
    own += ["MODEL.RPN.POST_NMS_TOPK_TEST", 20, "MODEL.RETINANET.TOPK_CANDIDATES_TEST", 20]
    apply_settings(cfg, [*TINY, *SMALL_RESNET, *own, *settings])
    (out / "config.yaml").write_text(cfg.dump())  # As `default_setup` does.
    return cfg


def documented_trainer(cfg):
    code = documented_code("plugin.md", "A stock detector from tags")
    exec(code.removesuffix("trainer.train()\n"), names := {"cfg": cfg})
    return names["trainer"]


@pytest.mark.parametrize("kind", ["faster_rcnn", "retinanet", "fast_rcnn"])
def test_a_stock_detector_trains_on_the_seed_boxes_and_then_on_its_own(toy, tmp_path, kind):
    settings = ["SPDL.PROTOCOL", "mil", "MODEL.LOAD_PROPOSALS", kind == "fast_rcnn"]
    settings += ["DATASETS.PROPOSAL_FILES_TRAIN", (), "DATASETS.PROPOSAL_FILES_TEST", ()]
    cfg = stock_config(toy, tmp_path, kind, *settings, "INPUT.MIN_SIZE_TRAIN", (80,))
    trainer, rates, heights = documented_trainer(cfg), [], set()
    note = hooks.CallbackHook(before_step=lambda x: rates.append(x.optimizer.param_groups[0]["lr"]))
    trainer.register_hooks([note])
    trainer.model.register_forward_pre_hook(
        lambda model, inputs: heights.add((model.training, inputs[0][0]["image"].shape[1]))
    )
    trainer.train()
    assert heights == {(True, 80), (False, 64)}
    assert rates == pytest.approx([1e-5 * (0.001 + 0.999 * step / 4) for step in range(4)])

    run, stages = ModelFolder(tmp_path), read_json(tmp_path / "results.json")["stages"]
    for taught, seeds in zip(run.trained_on("W0"), run.seeds().boxes, strict=True):
        np.testing.assert_allclose(taught.boxes, seeds.without_candidates().boxes, atol=0.1)
    assert [stage["name"] for stage in stages] == ["W0", "W1"]
    assert SelfPacedTrainer.test(cfg, trainer.model)["bbox"]["AP50"] == stages[1]["mAP"]
    assert len(Predictor(tmp_path, min_score=0)(toy / "JPEGImages/000.jpg")) > 0


class SeesOneBird(torch.nn.Module):
    """Detects a bird in the upper left quarter of any image, and no cat."""

    def __init__(self):
        super().__init__()
        self.weight, self.taught = torch.nn.Parameter(torch.ones(())), []

    def forward(self, inputs):
        if self.training:
            self.taught += [image["instances"] for image in inputs]
            return {"loss": self.weight**2}
        height, width = size = inputs[0]["image"].shape[1:]
        box = Boxes(torch.tensor([[0, 0, width / 2, height / 2]]))
        fields = {"scores": torch.tensor([0.9]), "pred_classes": torch.tensor([0])}
        return [{"instances": Instances(size, pred_boxes=box, **fields)}]


@pytest.mark.parametrize("protocol", ["mil", "relabel"])
def test_rounds_take_its_detections_and_a_tag_that_it_misses_keeps_its_seeds(
    toy, tmp_path, monkeypatch, protocol
):
    monkeypatch.setattr("detectron2.engine.defaults.build_model", lambda _: SeesOneBird())
    monkeypatch.setattr("spdl_d2.methods.selfpaced.relabel.snap_to_seeds", lambda found, _: found)
    settings = ["SPDL.PROTOCOL", protocol, "SPDL.EVIDENCE.ENABLED", False]
    trainer = documented_trainer(stock_config(toy, tmp_path, "faster_rcnn", *settings))
    trainer.train()
    run = ModelFolder(tmp_path)
    images = zip(run.records(), run.trained_on("W1"), run.seeds().boxes, strict=True)
    for record, mined, seeds in images:
        birds, cats = (mined.boxes[mined.classes == x] for x in (0, 1))
        assert birds.tolist() == ([[0, 0, 48, 36]] if 0 in record.tags else [])
        kept = seeds.without_candidates()
        np.testing.assert_allclose(cats, kept.boxes[kept.classes == 1], atol=0.1)
    assert not any(instances.gt_ignore.any() for instances in trainer.model.taught)
    assert label(tmp_path, tmp_path / "labels").images == 11


def test_what_a_stock_detector_cannot_do_is_refused(toy, tmp_path):
    with pytest.raises(SpdlError, match="per_class' scores the seed boxes"):
        SelfPacedHook(stock_config(toy, tmp_path, "retinanet", "SPDL.PROTOCOL", "per_class"))
    cfg = stock_config(toy, tmp_path, "retinanet", "MODEL.RETINANET.NUM_CLASSES", 5)
    with pytest.raises(SpdlError, match=r"RETINANET\.NUM_CLASSES, to 2"):
        SelfPacedTrainer.test(cfg, build_model(cfg))
    with pytest.raises(SpdlError, match="own trainer with a SelfPacedHook"):
        SelfPacedTrainer(cfg)
    documented_trainer(stock_config(toy, tmp_path, "retinanet", "SPDL.ITERATIONS", 0)).train()
    with pytest.raises(SpdlError, match="own detectors can be exported"):
        export_onnx(tmp_path, tmp_path / "stock.onnx")
