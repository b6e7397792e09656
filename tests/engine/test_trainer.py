import re
import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spdl_d2 import (
    Protocol,
    ScoredBoxes,
    SelfPacedHook,
    SelfPacedLoader,
    SelfPacedTrainer,
    SpdlError,
    register_protocol,
)
from spdl_d2.data import proposals as source
from spdl_d2.engine.datasets import RunData
from spdl_d2.engine.prepare import prepare
from spdl_d2.engine.trainer import evaluate_only
from spdl_d2.modeling.backbones.dinov2 import DinoV2
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.structures.boxes import NO_BOXES
from tests.helpers import assert_same_model, read_json, toy_config, write, write_image


def train(*arguments, **options):
    return SelfPacedTrainer(toy_config(*arguments, **options)).train()


@pytest.fixture(scope="module")
def finished(toy, tmp_path_factory):
    cfg = toy_config(toy, tmp_path_factory.mktemp("finished"))
    SelfPacedTrainer(cfg).train()
    return cfg


@pytest.fixture
def own_toy(toy, tmp_path):
    return shutil.copytree(toy, tmp_path / "VOC2007")


def test_the_run_folder_holds_what_it_promises(finished):
    run = ModelFolder(finished.OUTPUT_DIR)
    stages = run.read("results.json")["stages"]
    assert [stage["name"] for stage in stages] == ["W0", "W1", "W2"]
    assert stages[0]["selected_images"] == 11 > stages[1]["selected_images"]
    for stage in stages:
        assert all(0 <= stage[key] <= 100 for key in ("mAP", "CorLoc", "precision"))
        assert stage["selected_classes"] == list(stage["AP"]) == ["bird", "cat"]
        assert len(run.read_boxes(f"pseudo_boxes/{stage['name']}.json")) == stage["selected_images"]
    scalars = EventAccumulator(str(run.path)).Reload().Scalars("stages/mAP")
    assert [x.value for x in scalars] == pytest.approx([stage["mAP"] for stage in stages])
    assert evaluate_only(finished)["mAP"] == stages[-1]["mAP"]


def test_wrecking_every_training_box_changes_nothing(finished, own_toy, tmp_path):
    for path in (own_toy / "Annotations").iterdir():
        path.write_text(
            re.sub(r"(max>)\d+", r"\g<1>3", re.sub(r"(min>)\d+", r"\g<1>1", path.read_text()))
        )
    assert train(own_toy, tmp_path / "run")["stages"][0]["precision"] == 0
    assert_same_model(tmp_path / "run", finished.OUTPUT_DIR)


def test_doing_without_the_cache_gives_the_same_model(finished, toy, tmp_path, monkeypatch):
    monkeypatch.setenv("SPDL_CACHE", str(tmp_path / "cache"))
    train(toy, tmp_path / "run", "SPDL.CACHE_LIMIT_GB", 0)
    assert_same_model(tmp_path / "run", finished.OUTPUT_DIR)
    assert not (tmp_path / "cache").exists()


def test_a_finished_run_is_printed_and_never_overwritten(finished, capsys):
    run = ModelFolder(finished.OUTPUT_DIR).path
    before = {path: path.read_bytes() for path in run.rglob("[!.]*.*")}
    assert SelfPacedTrainer(finished).train() == read_json(run / "results.json")
    assert "W2" in capsys.readouterr().out
    changed = finished.clone()
    changed.SOLVER.BASE_LR = 0.5
    with pytest.raises(SpdlError, match=r"SOLVER.BASE_LR \(was 0.002, now 0.5\)"):
        SelfPacedTrainer(changed).train()
    assert before == {path: path.read_bytes() for path in run.rglob("[!.]*.*")}


@pytest.mark.parametrize("change", ["image", "tag"])
def test_changed_data_is_noticed(own_toy, tmp_path, change):
    cfg = toy_config(own_toy, tmp_path / "run", "SPDL.ITERATIONS", 0)
    SelfPacedTrainer(cfg).train()
    if change == "image":
        write_image(own_toy / "JPEGImages/000.jpg")
    else:
        shutil.copy(own_toy / "Annotations/001.xml", own_toy / "Annotations/000.xml")
    with pytest.raises(SpdlError, match="training images or their tags"):
        SelfPacedTrainer(cfg).train()


def test_only_new_images_are_searched_and_embedded(finished, own_toy, tmp_path, monkeypatch):
    write_image(own_toy / "JPEGImages/new.jpg")
    shutil.copy(own_toy / "Annotations/000.xml", own_toy / "Annotations/new.xml")
    listing = own_toy / "ImageSets/Main/trainval.txt"
    write(listing, listing.read_text() + "new\n")
    calls = []
    for owner, name in ((source, "selective_search"), (DinoV2, "forward")):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *x, real=real: calls.append(real.__name__) or real(*x)
        )
    train(own_toy, tmp_path / "run", "SPDL.FIRST_BOXES.ZOOM_PATCHES", 0)
    assert calls == ["selective_search", "forward"]


@pytest.mark.parametrize("retrain", [False, True])
def test_a_subset_borrows_its_boxes_and_w0_unless_retrained(finished, toy, tmp_path, retrain):
    settings = ["SPDL.INIT.FROM_RUN", finished.OUTPUT_DIR, "SPDL.INIT.RETRAIN", retrain]
    train(toy, tmp_path, *settings, "SPDL.TRAIN_SUBSET", 5, "SPDL.ITERATIONS", 0)
    runs = [ModelFolder(tmp_path), ModelFolder(finished.OUTPUT_DIR)]
    ours, theirs = (run.load("model_W0.pth")["model"]["head.classify.weight"] for run in runs)
    assert torch.equal(ours, theirs) != retrain
    ours, theirs = (
        [
            (image["name"], found.boxes.tolist())
            for image, found in zip(
                run.read("pictures.json")["pictures"],
                run.read_boxes("pseudo_boxes/W0.json"),
                strict=True,
            )
        ]
        for run in runs
    )
    assert len(ours) == 5 and all(image in theirs for image in ours)


def test_another_backbone_borrows_the_seed_boxes_but_not_w0(finished, toy, tmp_path):
    settings = ["SPDL.INIT.FROM_RUN", finished.OUTPUT_DIR, "SEED", 1]  # Other random weights.
    with pytest.raises(SpdlError, match="for other frozen weights"):
        train(toy, tmp_path / "refused", *settings)
    train(toy, tmp_path / "run", *settings, "SPDL.INIT.RETRAIN", True, "SPDL.ITERATIONS", 0)
    ours, theirs = (ModelFolder(x).seeds() for x in (tmp_path / "run", finished.OUTPUT_DIR))
    assert ours.backbone_digest != theirs.backbone_digest
    assert [x.boxes.tolist() for x in ours.boxes] == [x.boxes.tolist() for x in theirs.boxes]


@pytest.mark.parametrize("retrain", [False, True])
def test_seed_boxes_are_not_borrowed_from_other_images(toy, tmp_path, retrain):
    train(toy, tmp_path / "part", "SPDL.TRAIN_SUBSET", 5, "SPDL.ITERATIONS", 0)
    settings = ["SPDL.INIT.FROM_RUN", str(tmp_path / "part"), "SPDL.INIT.RETRAIN", retrain]
    with pytest.raises(SpdlError, match="trained on other images or tags"):
        train(toy, tmp_path / "whole", *settings)


def test_someone_elses_files_are_not_overwritten(toy, tmp_path):
    labels = write(tmp_path / "labels.json", "mine")
    with pytest.raises(SpdlError, match=r"labels\.json would be overwritten"):
        train(toy, tmp_path)
    assert labels.read_text() == "mine"


def test_a_second_run_in_the_same_folder_is_refused(toy, tmp_path):
    lock = ModelFolder(tmp_path).lock()
    with pytest.raises(SpdlError, match="already training"):
        train(toy, tmp_path)
    lock.release()


def test_a_loss_that_is_not_finite_says_what_to_change(toy, tmp_path):
    with pytest.raises(SpdlError, match=r"not finite.*SOLVER\.BASE_LR"):
        train(toy, tmp_path, "SOLVER.BASE_LR", 1e30)


@register_protocol("nothing")
class Nothing(Protocol):
    def mine(self, image):
        return NO_BOXES


def test_an_empty_selection_and_then_a_damaged_checkpoint_say_what_to_do(toy, tmp_path):
    cfg = toy_config(toy, tmp_path, "SPDL.PROTOCOL", "nothing")
    with pytest.raises(SpdlError, match=r"No image was selected for round 1.*FIRST_RATIO"):
        SelfPacedTrainer(cfg).train()
    data = bytearray((tmp_path / "checkpoint.pth").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 200] = bytes([255] * 200)
    write(tmp_path / "checkpoint.pth", bytes(data))
    with pytest.raises(SpdlError, match=r"checkpoint\.pth is damaged.*Delete"):
        SelfPacedTrainer(cfg).train()


@register_protocol("marked")
class Marked(Protocol):
    """Round t selects 3t images, whose boxes are t tenths of the image high."""

    turn = 0

    def select(self, candidates, state):
        self.turn += 1
        return dict.fromkeys(
            range(3 * self.turn), ScoredBoxes([[0, 0, 96, 7.2 * self.turn]], [0], [1])
        )


def test_workers_serve_only_this_rounds_boxes_for_as_long_as_its_set_asks(toy, tmp_path):
    settings = ["SPDL.PROTOCOL", "marked", "SPDL.MIN_STEPS", 0, "SPDL.EXTRA_ITERATIONS", 1]
    trainable = ["SPDL.BACKBONE.FROZEN", False, "DATALOADER.NUM_WORKERS", 2]
    trainer, seen = SelfPacedTrainer(toy_config(toy, tmp_path, *settings, *trainable)), []

    def note(model, arguments):
        tenths = {
            round(10 * x["instances"].gt_boxes.tensor[0, 3].item() / 84) for x in arguments[0]
        }
        seen.append((trainer.hook.iteration, tenths))

    trainer.model.register_forward_pre_hook(note)
    before = trainer.model.backbone.patches.weight.clone()
    trainer.train()
    assert seen[8:] == [(1, {1})] + [(2, {2})] * 2 + [(3, {3})] * 3
    assert not torch.equal(before, trainer.model.backbone.patches.weight)


@pytest.mark.parametrize("config", ["sp_voc07", "sp_voc07_two_stage"])
def test_a_backbone_that_will_learn_embeds_each_image_once_for_the_seed_boxes(
    toy, tmp_path, monkeypatch, config
):
    monkeypatch.setenv("SPDL_CACHE", str(tmp_path / "cache"))
    settings = ["SPDL.BACKBONE.FROZEN", False, "SPDL.FIRST_BOXES.ZOOM_PATCHES", 0]
    cfg = toy_config(toy, tmp_path / "run", *settings, config=config)
    model, data, passes = SelfPacedTrainer(cfg).model, RunData(cfg), []
    model.backbone.register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0])))
    prepared = prepare(cfg, model, data, resuming=False)
    assert sum(passes) == len(data.train.records)
    assert prepared.source.store is None


def test_flipped_samples_get_flipped_boxes(toy, tmp_path):
    train(toy, tmp_path, "SPDL.MIRRORED_MEMBERS", True)
    found = ModelFolder(tmp_path).read_boxes("pseudo_boxes/W0.json")
    assert len(found) == 22
    np.testing.assert_allclose(found[11].boxes, found[0].flipped(96).boxes, atol=0.02)


def test_negatives_are_trained_on_without_boxes(own_toy, tmp_path):
    write(own_toy / "Annotations/000.xml", "<annotation/>")
    train(own_toy, tmp_path)
    for stage in ("W0", "W2"):
        content = read_json(tmp_path / f"pseudo_boxes/{stage}.json")
        assert content["images"][0]["file_name"] == "000.jpg"
        assert all(item["image_id"] != 1 for item in content["annotations"])


def test_a_loader_without_its_hook_says_so(finished):
    with pytest.raises(SpdlError, match=SelfPacedHook.__name__):
        next(iter(SelfPacedLoader(finished)))


@register_protocol("birds_only")
class BirdsOnly(Protocol):
    def select(self, candidates, state):
        return {i: x[x.classes == 0] for i, x in enumerate(state.first_boxes) if 0 in x.classes}


@pytest.mark.parametrize("spare", [False, True])
def test_a_dropped_class_is_pushed_down_unless_spared(toy, tmp_path, spare):
    settings = ["SPDL.PROTOCOL", "birds_only", "SPDL.SOLVER.SPARE_DROPPED_CLASSES", spare]
    train(toy, tmp_path, *settings, "SOLVER.WEIGHT_DECAY", 0.0)
    before, after = (
        ModelFolder(tmp_path).load(name)["model"]["head.classify.bias"]
        for name in ("model_W0.pth", "model_final.pth")
    )
    assert after[0] != before[0]
    assert after[1] == before[1] if spare else after[1] < before[1]
