"""The page's retraining, with real training of a tiny model."""

import shutil
import threading

import pytest

from spdl_d2 import evaluate
from spdl_d2.config_files import apply_settings
from spdl_d2.engine.continuing import (
    continuing_config,
    contradicted_classes,
    inherited_seeds,
    stale_classes,
)
from spdl_d2.engine.retraining import retraining_settings
from spdl_d2.review import cross_validation, models, retraining
from spdl_d2.review.retraining import Retraining
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.correction_file import TagDecision, Verdict, changing_corrections
from spdl_d2.runs.corrections import corrected_images, to_box_list
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.renaming import add_class, rename_class
from spdl_d2.runs.run import Run
from spdl_d2.structures.boxes import iou_xyxy
from tests.review.runs import LEFT, RIGHT, boxes, correct, write_run

BOX = [1, 2, 30, 40]


@pytest.fixture
def run(toy_run, tmp_path):
    return Run(shutil.copytree(toy_run, tmp_path / "run"))


def retrained(job):
    job.start()
    job.wait()
    return job.status()


def test_verdicts_and_a_new_class_are_learnt_and_a_deleted_photo_is_left_out(run, toy, tmp_path):
    stored = run.first.read("pictures.json")
    stored["pictures"][11]["file_name"] = str(tmp_path / "011.jpg")
    run.first.write("pictures.json", stored)
    rejected, relabelled = (run.first.labels()[index][0] for index in (0, 1))
    add_class(run, "fox")
    rename_class(run, 0, "owl")
    with changing_corrections(run.first) as said:
        said.verdicts["000.jpg"] = [Verdict(**to_box_list(rejected)[0], to=None)]
        said.verdicts["001.jpg"] = [Verdict(**to_box_list(relabelled)[0], to=2)]
        said.extents = {0: "whole"}
    correct(run.first, "002.jpg", (BOX, 2))
    assert "011.jpg" in retrained(Retraining(Workspace(run))).news

    model = run.current()
    assert model.number == 1 and model.classes() == ["owl", "cat", "fox"]
    assert model.config().SPDL.OBJECTS.EXTENTS == [["owl", "whole"]]
    assert [x.name for x in model.records() if x.verified is not None] == ["002.jpg"]
    for found in (model.seeds().boxes, model.labels()):
        for index, judged in enumerate([rejected, relabelled]):
            there = iou_xyxy(found[index].boxes, judged.boxes)[:, 0] >= 0.5
            assert judged.classes[0] not in found[index].classes[there]
    for stage in model.results()["stages"]:
        taught = [x.sure() for x in model.trained_on(stage["name"])]
        foxes = [box for x in taught for box in x.boxes[x.classes == 2].tolist()]
        assert pytest.approx(relabelled.boxes[0].tolist(), abs=0.02) in foxes
    assert evaluate(run.path, toy / "JPEGImages", run.path / "corrections.json")["images"] == 1


def test_true_boxes_of_a_former_name_are_scored(run, toy):
    before = evaluate(run.path, toy / "JPEGImages", toy / "Annotations")
    rename_class(run, 0, "owl")
    after = evaluate(run.path, toy / "JPEGImages", toy / "Annotations")
    assert after["classes"]["owl"] == before["classes"]["bird"] and not after["unknown_classes"]


def test_each_model_is_judged_on_images_whose_boxes_its_trial_lacked(run, monkeypatch):
    trials = []

    def trial(_, images, __, wanted, ___):
        """It finds the corrected box once it has been shown five."""
        taught = {x.name for x in images.records if x.verified is not None}
        trials.append((taught, {x.name for x in wanted}))
        return [boxes((BOX, 1)) if len(taught) >= 5 else boxes()] * len(wanted)

    monkeypatch.setattr(cross_validation, "trial_detections", trial)
    workspace, names = Workspace(run), [f"{index:03}.jpg" for index in range(9)]
    for count in (6, 9):
        trials.clear()
        for name in names[:count]:
            correct(run.first, name, (BOX, 1))
        news = retrained(Retraining(workspace)).news
        assert sum(x.verified is not None for x in run.current().records()) == count
        assert sorted(name for _, held in trials for name in held) == names[:count]
        assert all(taught == set(names[:count]) - held for taught, held in trials)
    (table,) = models.describe(workspace, run.current())["tables"]
    assert table["columns"] == [0, 1, 2] and table["rows"][1]["name"] == "cat"
    # Model 1 has since learnt six of the images, so its trials' misses stand for it there.
    assert table["rows"][1]["scores"][1] <= 100 / 3 and table["rows"][1]["scores"][2] == 100
    assert "Better than model 1" in news
    assert "nothing new" in retrained(Retraining(workspace)).news and len(run.models()) == 3

    def summary():
        return models.describe(workspace, run.current())["summary"]

    rename_class(run, 0, "owl")
    assert "learnt from all of your corrections" in summary()
    correct(run.first, names[0], (BOX, 0))
    assert "you have changed the corrections of 1 image." in summary()


def test_no_trial_seeds_a_class_anew_that_the_model_kept(run, monkeypatch):
    contradicted, stale = set(), set()

    def trial(_, images, settings, wanted, ___):
        cfg = continuing_config(run.first)
        apply_settings(cfg, settings)
        contradicted.update(contradicted_classes(run.first, images))
        stale.update(stale_classes(cfg, images))
        return [boxes()] * len(wanted)

    monkeypatch.setattr(cross_validation, "trial_detections", trial)
    pairs = zip(run.first.records(), run.first.labels(), strict=True)
    birds = [(x.name, y[y.classes == 0].best_per_class()) for x, y in pairs if 0 in y.classes]
    for (name, found), iou in zip(birds, [0.05, 0.7, 0.7, 0.7], strict=False):
        x1, y1, x2, y2 = found.boxes[0].tolist()
        correct(run.first, name, ([x1, y1, x1 + iou * (x2 - x1), y2], 0))
    retrained(Retraining(Workspace(run)))
    assert contradicted == {0} and not stale


def test_a_model_can_be_used_while_it_is_judged_and_no_trial_runs_twice(run, monkeypatch):
    workspace, seen = Workspace(run), []

    def trial(_, __, ___, wanted, progress):
        seen.append({x.name for x in wanted})
        if len(seen) == 2:
            judging = job.status().judging
            assert models.describe(workspace, run.model(1), judging)["title"] == "Being judged"
            download.start()
            while download.is_alive():  # It gets its turn between two steps.
                progress("Training", 0.5)
            job.cancel()
            progress("Training", 0.6)
        return [boxes()] * len(wanted)

    def take_a_turn():
        with job.paused():
            pass

    monkeypatch.setattr(cross_validation, "trial_detections", trial)
    for index in range(4):
        correct(run.first, f"{index:03}.jpg", (BOX, 1))
    job, download = Retraining(workspace), threading.Thread(target=take_a_turn)
    assert retrained(job).state == "unfinished"
    run.make_current(0)
    assert retrained(Retraining(workspace)).state == "idle" and run.current().number == 0
    assert len(seen) == 4 and seen[1] == seen[2] and seen[0] not in seen[1:]
    assert models.describe(workspace, run.model(1))["tables"]


def test_the_figures_of_eval_come_before_those_of_a_few_corrections(tmp_path):
    run = Run(write_run(tmp_path, [boxes((LEFT, 0))]).path)
    second = ModelFolder(shutil.copytree(run.path, tmp_path / "copy"))
    for model, ap in ((run.first, 20), (second, 45)):
        summary = {"images": 60, "training_images": 0, "mAP": ap, "AP": {"bird": ap}}
        summary |= {"objects": 80, "classes": {"bird": {"objects": 80}}}
        model.write_evaluation("eval", {"title": "val", "time": "", "summary": summary})
    (run.path / "retrained").mkdir()
    run.finish_retraining(ModelFolder(second.path.rename(run.path / "retrained/1")), {})
    about = models.describe(Workspace(run), run.model(1))
    assert about["title"] == "45.0 mAP on other images, against model 0's 20.0"
    assert about["tables"][0]["rows"][1]["gains"] == [{"text": "+25", "tone": "better"}]


def test_a_failed_or_cancelled_retraining_is_told_after_a_restart_and_continues(run, monkeypatch):
    def restarted():
        return Retraining(Workspace(run))

    def fail(*_):
        raise MemoryError

    correct(run.first, "000.jpg", (BOX, 1))
    train = retraining.train_next_model
    monkeypatch.setattr(retraining, "train_next_model", fail)
    assert retrained(restarted()).state == "failed"
    assert "ran out of memory" in restarted().status().message

    def cancel_halfway(whole, images, progress):
        def report(step, share):
            if step == "Labelling the images":
                job.cancel()
            progress(step, share)

        return train(whole, images, report)

    monkeypatch.setattr(retraining, "train_next_model", cancel_halfway)
    job = restarted()
    assert retrained(job).state == restarted().status().state == "unfinished"
    assert run.current().number == 0
    monkeypatch.setattr(retraining, "train_next_model", train)
    assert retrained(restarted()).state == "idle" and run.current().number == 1
    assert "Continuing at step" in (run.current().path / "log.txt").read_text()

    # With its correction withdrawn, a cancelled retraining has nothing to go on with.
    run.make_current(0)
    correct(run.first, "001.jpg", (BOX, 1))
    monkeypatch.setattr(retraining, "train_next_model", cancel_halfway)
    job = restarted()
    assert retrained(job).state == "unfinished"
    with changing_corrections(run.first) as said:
        del said.images["001.jpg"]
    assert "nothing new" in retrained(job).news and restarted().status().state == "idle"
    assert run.current().number == 0 and not run.unfinished()


def test_only_the_images_that_need_the_seeder_get_no_seeds_from_the_first_model(tmp_path):
    seen = {"scores": {0: 0.9, 1: 0.4}, "top_boxes": {0: LEFT, 1: RIGHT}}
    first = write_run(tmp_path, [boxes((LEFT, 0))] * 3 + [boxes((LEFT, 1))], stored={0: seen})

    def seeds():
        cfg, images = continuing_config(first), corrected_images(first)
        apply_settings(cfg, retraining_settings(Run(first.path), images))
        return {
            x: y.without_candidates().boxes.tolist()
            for x, y in inherited_seeds(cfg, images).items()
        }

    with changing_corrections(first) as said:
        said.tags = {name: [TagDecision(1, "missing", True)] for name in ("00.png", "01.png")}
    assert seeds() == {0: [LEFT, RIGHT], 2: [LEFT], 3: [LEFT]}
    with changing_corrections(first) as said:
        said.extents = {0: "whole"}
    assert seeds() == {3: [LEFT]}
