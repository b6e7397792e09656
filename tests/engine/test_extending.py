"""The pipeline under Detectron2's own trainer, hooks, mapper and keys."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog, DatasetMapper, MetadataCatalog
from detectron2.engine import DefaultTrainer, hooks

from spdl_d2 import SelfPacedHook, SelfPacedLoader, SelfPacedTrainer, SpdlError
from spdl_d2.engine.datasets import RunData
from spdl_d2.engine.prepare import open_sources
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.seeding.sources.classifier import ClassificationNet
from tests.helpers import assert_same_model, read_json, tiny_model, toy_config, write_image


class OwnTrainer(DefaultTrainer):
    @classmethod
    def build_train_loader(cls, cfg):
        return SelfPacedLoader(cfg)

    def build_hooks(self):
        replaced = (hooks.LRScheduler, hooks.EvalHook)
        return [
            SelfPacedHook(self.cfg),
            *(x for x in super().build_hooks() if not isinstance(x, replaced)),
        ]


class Stop(Exception):
    pass


def own_trainer(toy, out, config):
    out.mkdir(exist_ok=True)
    settings = ["SOLVER.MAX_ITER", 15, "SOLVER.STEPS", (), "MODEL.ROI_HEADS.NUM_CLASSES", 2]
    torch.manual_seed(0)
    trainer = OwnTrainer(toy_config(toy, out, *settings, config=config))
    trainer.resume_or_load()
    return trainer


@pytest.mark.parametrize("config", ["sp_voc07", "disc_voc07"])
def test_a_default_trainer_runs_the_models_method_and_resumes_exactly(toy, tmp_path, config):
    own_trainer(toy, tmp_path / "alone", config).train()
    assert ("loss_disc" in (tmp_path / "alone/metrics.json").read_text()) == ("disc" in config)

    def stop(trainer):
        if trainer.iter == 8:
            raise Stop

    stopped = own_trainer(toy, tmp_path / "resumed", config)
    stopped.register_hooks([hooks.CallbackHook(after_step=stop)])
    with pytest.raises(Stop):
        stopped.train()
    resumed = own_trainer(toy, tmp_path / "resumed", config)
    assert resumed.start_iter == 8
    resumed.train()
    assert_same_model(tmp_path / "alone", tmp_path / "resumed")


def test_stock_hooks_see_max_iter_and_a_stock_mapper_serves(toy, tmp_path):
    class Trainer(SelfPacedTrainer):
        @classmethod
        def build_train_loader(cls, cfg):
            return SelfPacedLoader(cfg, DatasetMapper(cfg, True))

    settings = ["MODEL.LOAD_PROPOSALS", True, "INPUT.MIN_SIZE_TRAIN", (60,)]
    trainer, seen, heights = Trainer(toy_config(toy, tmp_path, *settings)), [], set()
    note = hooks.CallbackHook(after_step=lambda x: seen.append((x.iter, x.max_iter)))
    trainer.register_hooks([hooks.IterationTimer(), note])
    trainer.model.register_forward_pre_hook(lambda _, x: heights.add(x[0][0]["image"].shape[1]))
    trainer.train()
    assert seen == [(step, 16) for step in range(16)] and heights == {60}


def test_gradients_are_clipped(toy, tmp_path):
    settings = ["SOLVER.CLIP_GRADIENTS.ENABLED", True, "SOLVER.CLIP_GRADIENTS.CLIP_VALUE", 1e-5]
    trainer = SelfPacedTrainer(toy_config(toy, tmp_path, *settings, "SPDL.ITERATIONS", 0))
    trainer.train()
    assert trainer.model.head.classify.bias.grad.abs().max() == pytest.approx(1e-5)


def test_two_sets_that_share_an_id_keep_their_own_proposals(toy, tmp_path):
    names, files = [f"{tmp_path.name}_{side}" for side in (10, 20)], []
    for name, side in zip(names, (10, 20), strict=True):
        entry = {
            "file_name": str(write_image(tmp_path / name / "1.png")),
            "image_id": 1,
            "tags": [0],
        }
        DatasetCatalog.register(name, lambda entry=entry: [entry])
        MetadataCatalog.get(name).thing_classes = ["bird", "cat"]
        files.append(str(tmp_path / f"{name}.pkl"))
        with open(files[-1], "wb") as file:
            boxes = [np.array([[0, 0, side, side]])]
            pickle.dump({"ids": [1], "boxes": boxes, "objectness_logits": [np.ones(1)]}, file)
    cfg = toy_config(toy, tmp_path, "DATASETS.TRAIN", names, "DATASETS.PROPOSAL_FILES_TRAIN", files)
    data = RunData(cfg)
    source, _ = open_sources(cfg, tiny_model(), data)
    assert [source.proposals(record)[0, 2] for record in data.train.records] == [10, 20]


def test_an_image_that_is_edited_during_a_run_is_named_and_not_cached(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("SPDL_CACHE", str(tmp_path / "cache"))
    own = shutil.copytree(toy, tmp_path / "VOC2007")
    trainer = SelfPacedTrainer(toy_config(own, tmp_path / "run"))
    write_image(own / "JPEGImages/000.jpg", (96, 72))
    with pytest.raises(SpdlError, match=r"000\.jpg was changed during the run"):
        trainer.train()
    assert not list(
        (tmp_path / "cache").rglob(f"{RunData(toy_config(toy, tmp_path)).train.records[0].digest}*")
    )


def test_scoring_only_the_last_stage_gives_the_same_model(toy, tmp_path):
    for name, every in (("all", True), ("last", False)):
        SelfPacedTrainer(toy_config(toy, tmp_path / name, "SPDL.SCORE_EVERY_STAGE", every)).train()
    assert_same_model(tmp_path / "all", tmp_path / "last")
    stages = read_json(tmp_path / "last/results.json")["stages"]
    assert [stage["mAP"] is None for stage in stages] == [True, True, False]


def test_the_papers_classifier_continues_from_its_checkpoint(toy, tmp_path, monkeypatch):
    settings = [
        "SPDL.FIRST_BOXES.METHOD",
        "crops",
        "SPDL.CLASSIFIER.STEPS",
        6,
        "SPDL.ITERATIONS",
        0,
    ]
    real, steps = ClassificationNet.loss, []

    def loss(*arguments):
        steps.append(1)
        if len(steps) == 5:
            raise Stop
        return real(*arguments)

    SelfPacedTrainer(toy_config(toy, tmp_path / "alone", *settings)).train()
    monkeypatch.setattr(ClassificationNet, "loss", loss)
    cfg = toy_config(toy, tmp_path / "resumed", *settings)
    with pytest.raises(Stop):
        SelfPacedTrainer(cfg).train()
    SelfPacedTrainer(cfg).train()
    assert len(steps) == 5 + 2
    alone, resumed = (
        ModelFolder(tmp_path / x).load("first_boxes.pth") for x in ("alone", "resumed")
    )
    torch.testing.assert_close(alone["boxes"], resumed["boxes"], rtol=0, atol=0)
