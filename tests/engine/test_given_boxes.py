"""--boxes, --from and --val."""

import shutil

import pytest
import torch

from spdl_d2 import Predictor, ScoredBoxes, SpdlError, evaluate, train
from spdl_d2.config_files import load_config
from spdl_d2.engine.training_set import one_pass
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.structures.records import ImageRecord
from tests.helpers import TINY, read_json, voc_xml, write, write_image
from tests.review.runs import correct

GIVEN = [5, 6, 50, 60]


@pytest.fixture
def boxes(tmp_path):
    write(tmp_path / "boxes/000.xml", voc_xml([("bird", (6, 7, 50, 60), 0)]))
    return tmp_path / "boxes"


def boxes_of(run, name, file="labels.json"):
    names = [image["file_name"] for image in read_json(run / file)["images"]]
    return ModelFolder(run).read_boxes(file)[names.index(name)]


@pytest.mark.parametrize("config", ["default", "disc", "ablations/mil"])
def test_given_boxes_stay_as_they_are_in_every_stage(toy, boxes, tmp_path, config):
    run = tmp_path / "run"
    train(toy / "JPEGImages", run, tags=toy / "tags.csv", boxes=boxes, config=config, settings=TINY)
    for file in ("labels.json", *(f"pseudo_boxes/W{stage}.json" for stage in range(3))):
        found = boxes_of(run, "000.jpg", file)
        assert found.boxes.tolist() == [GIVEN] and found.verified.all() and not found.ignore.any()
    assert not boxes_of(run, "001.jpg").verified.any()
    with pytest.raises(SpdlError, match="the given boxes"):
        train(toy / "JPEGImages", run, tags=toy / "tags.csv", config=config, settings=TINY)


def test_verified_images_are_repeated_up_to_their_share():
    given = ScoredBoxes([GIVEN], [0], [1])
    samples = [
        ImageRecord("", "", i, 9, 9, "", verified=given if i < 2 else None) for i in range(14)
    ]
    cfg = load_config("default", ["SPDL.VERIFIED_SHARE", 0.4])
    ids = [record.image_id for record, _ in one_pass(cfg, samples, dict.fromkeys(range(14), given))]
    assert [ids.count(index) for index in range(3)] == [4, 4, 1]


@pytest.mark.parametrize("config", ["default", "selfpaced"])
def test_a_run_continues_with_a_new_class_and_keeps_ids_boxes_and_corrections(
    toy, boxes, tmp_path, config
):
    images, first, second = tmp_path / "images", tmp_path / "first", tmp_path / "second"
    shutil.copytree(toy / "JPEGImages", images)
    train(images, first, tags=toy / "tags.csv", boxes=boxes, config=config, settings=TINY)
    correct(ModelFolder(first), "001.jpg", ([1, 2, 30, 40], 0))
    write_image(images / "new.png", (96, 72))
    tags = write(tmp_path / "tags.csv", (toy / "tags.csv").read_text() + "new.png,ant\n")

    train(images, second, tags=tags, from_run=first, settings={"SOLVER.BASE_LR": 0.0})
    assert Predictor(second).classes == ["bird", "cat", "ant"]
    assert boxes_of(second, "000.jpg").boxes.tolist() == [GIVEN]
    assert boxes_of(second, "001.jpg").boxes.tolist() == [[1, 2, 30, 40]]
    assert set(boxes_of(second, "new.png").classes) == {2}
    before, after = (torch.load(run / "model_final.pth")["model"] for run in (first, second))
    grown = [key for key in before if before[key].shape != after[key].shape]
    assert grown and all(torch.equal(before[key][:2], after[key][:2]) for key in grown)
    if config == "selfpaced":
        assert torch.equal(before["head.classify.weight"][2], after["head.classify.weight"][3])


def test_a_run_that_cannot_be_continued_is_refused_before_any_work(
    toy, toy_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("SPDL_CACHE", str(tmp_path / "cache"))
    for origin, out, settings, message in [
        (tmp_path, tmp_path / "run", {}, "not a run folder"),
        (toy_run, toy_run, {}, "Give the new run a folder"),
        (toy_run, tmp_path / "run", {"SPDL.BACKBONE.DINOV2_DEPTH": 3}, "not the configured one"),
    ]:
        with pytest.raises(SpdlError, match=message):
            train(toy / "JPEGImages", out, from_run=origin, settings=settings)
    assert not list((tmp_path / "cache").glob("[!.]*"))


def test_val_scores_every_stage_as_eval_does_and_never_trains(toy, toy_run, tmp_path, spdl):
    held_out = ["--val", toy / "JPEGImages", "--val-boxes", toy / "Annotations"]
    said = spdl("train", toy / "JPEGImages", "--out", tmp_path, *held_out, *TINY)
    assert "12 of them are training images" in said
    stages = read_json(tmp_path / "results.json")["stages"]
    assert all(stage["mAP"] is not None and stage["AP75"] is not None for stage in stages)
    assert read_json(tmp_path / "labels.json") == read_json(toy_run / "labels.json")
    assert (tmp_path / "evaluations/val.json").is_file()
    evaluated = evaluate(tmp_path, toy / "JPEGImages", toy / "Annotations")
    assert stages[-1]["mAP"] == pytest.approx(evaluated["mAP"], abs=1)
