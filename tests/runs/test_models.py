"""A run's numbered models, and the current one."""

import shutil
from dataclasses import replace

import pytest
import torch

import spdl_d2
from spdl_d2 import Predictor, SpdlError
from spdl_d2.cli.main import main
from spdl_d2.engine.retraining import train_next_model, usable_images
from spdl_d2.runs.correction_file import TagDecision, changing_corrections
from spdl_d2.runs.corrections import corrected_images
from spdl_d2.runs.folder.names import LASTING_FILES, WORKING_FILES
from spdl_d2.runs.run import Run, open_model
from tests.helpers import TINY, assert_same_model, read_json, write, write_image
from tests.review import runs


def correct(run, name):
    runs.correct(Run(run).first, name, ([1, 2, 30, 40], 1))


@pytest.fixture(scope="module")
def retrained(toy_run, tmp_path_factory):
    run = shutil.copytree(toy_run, tmp_path_factory.mktemp("retrained") / "run")
    correct(run, "000.jpg")
    assert spdl_d2.retrain(run).model == 1
    return run


@pytest.fixture
def run(retrained, tmp_path):
    return shutil.copytree(retrained, tmp_path / "run")


def test_every_command_uses_and_names_the_current_model(run, toy, tmp_path, spdl, capsys):
    image = toy / "JPEGImages/001.jpg"

    def scores(place, **options):
        return Predictor(place, min_score=0, **options)(image).scores.tolist()

    first, latest = scores(run, model=0), scores(run)
    assert first != latest == scores(run / "retrained/1")
    assert spdl_d2.evaluate(run, toy / "JPEGImages", toy / "Annotations")["model"] == 1
    for number, expected in enumerate([first, latest]):
        out = tmp_path / str(number)
        spdl("predict", run, image, "--out", out, "--min-score", 0, "--model", number)
        found = [x["score"] for x in read_json(out / "annotations.json")["annotations"]]
        assert found == pytest.approx(expected, abs=1e-3)
    main(["report", str(run), "--out", str(tmp_path / "page.html")])
    assert f"Using model 1 of {run}" in capsys.readouterr().err
    assert "run, model 1" in (tmp_path / "page.html").read_text()

    assert spdl("models", run, "--use", 0).splitlines()[2].split()[:2] == ["0", "current"]
    assert scores(run) == first and scores(run / "retrained/1") == latest
    with pytest.raises(SpdlError, match=r"no model 7.* has: 0, 1"):
        Predictor(run, model=7)


def test_a_retrained_model_leaves_the_frozen_backbone_to_the_first(run):
    stored = torch.load(run / "retrained/1/model_final.pth")["model"]
    assert {key.partition(".")[0] for key in stored} == {"head", "edges", "familiarity"}
    assert open_model(run).weights().keys() == open_model(run, 0).weights().keys()


def test_a_retraining_that_would_change_nothing_says_so(run, toy_run, spdl):
    assert "would change nothing: model 1" in spdl("retrain", run)
    assert not spdl_d2.retrain(toy_run).is_new and not (toy_run / "retrained").exists()


def test_standing_by_a_doubted_tag_is_something_new(run):
    record = next(x for x in Run(run).first.records()[1:] if x.tags)
    with changing_corrections(Run(run).first) as said:
        said.tags[record.name] = [TagDecision(record.tags[0], "wrong", accepted=False)]
    assert spdl_d2.retrain(run).model == 2
    assert {x.name: x.settled for x in open_model(run).records() if x.settled} == {
        record.name: (record.tags[0],)
    }
    assert not spdl_d2.retrain(run).is_new


def test_a_stopped_retraining_is_unfinished_and_continues(run, tmp_path, spdl):
    def stop(step, _):
        if step == "Labelling the images":
            raise KeyboardInterrupt

    spdl_d2.use_model(run, 0)
    correct(run, "001.jpg")
    alone = shutil.copytree(run, tmp_path / "alone")
    with pytest.raises(KeyboardInterrupt):
        train_next_model(Run(run), corrected_images(Run(run).first), progress=stop)
    assert [x["finished"] for x in spdl_d2.list_models(run)] == [True, True, False]
    assert open_model(run).number == 0
    with pytest.raises(SpdlError, match="not finished"):
        open_model(run, 2)
    assert "Continuing at step" in spdl("retrain", run)
    assert open_model(run).number == 2  # A new model ends the choice of an earlier one.
    spdl_d2.retrain(alone)
    assert_same_model(run / "retrained/2", alone / "retrained/2")


def test_images_that_were_away_during_a_retraining_are_still_labelled(run, toy, tmp_path):
    images = shutil.copytree(toy / "JPEGImages", tmp_path / "images")
    for number in (2, 4):
        write_image(images / f"{number:03}.jpg", (96, 72))
    assert len(spdl_d2.retrain(run, images=images).skipped) == 2
    for model in (0, 2):
        result = spdl_d2.label(
            run, tmp_path / str(model), model=model, images=toy / "JPEGImages", format="csv"
        )
        assert (result.images, result.skipped, result.verified) == (12, [], 1)
    first, latest = (
        [x for x in (tmp_path / model / "boxes.csv").read_text().split() if "002.jpg" in x]
        for model in "02"
    )
    assert first == latest and "bird" in first[0]


def test_a_retraining_that_would_forget_a_class_is_refused(run):
    known = corrected_images(Run(run).first)
    known.records = [replace(x, tags=[0]) for x in known.records]
    known.records[5] = replace(known.records[5], tags=[1], file_name="gone.jpg")
    with pytest.raises(SpdlError, match="would forget 'cat'"):
        usable_images(known)


def test_a_run_without_its_weights_is_set_aside_for_a_new_one(run, toy, tmp_path, spdl):
    spdl("report", run)
    spdl("models", run, "--use", 1)
    weights = (run / "model_final.pth").rename(tmp_path / "weights.pth")
    mine, corrections = write(run / "notes.txt", "mine"), (run / "corrections.json").read_bytes()
    write(tmp_path / "tags.csv", (toy / "tags.csv").read_text().replace("cat", "owl"))
    spdl("train", toy / "JPEGImages", "--tags", tmp_path / "tags.csv", "--out", run, *TINY)
    assert open_model(run).number == 0 and Predictor(run).classes == ["bird", "owl"]
    assert mine.exists() and not (run / "corrections.json").exists()

    weights.rename(run / "earlier/1/model_final.pth")
    assert open_model(run / "earlier/1").number == 1
    assert (run / "earlier/1/corrections.json").read_bytes() == corrections


def test_every_file_of_a_run_is_one_that_a_new_run_looks_out_for(run):
    names = {x.name for x in run.iterdir() if not x.name.startswith((".", "events.", "log.txt"))}
    assert names <= {*WORKING_FILES, *LASTING_FILES}


def test_boxes_are_not_put_on_a_file_that_has_changed(run, toy, tmp_path):
    images = shutil.copytree(toy / "JPEGImages", tmp_path / "images")
    write_image(images / "000.jpg", (96, 72))
    result = spdl_d2.label(run, tmp_path / "out", images=images)
    assert [x["file"] for x in result.skipped] == ["000.jpg"] and result.verified == 0
    exported = read_json(tmp_path / "out/annotations.json")["images"]
    assert len(exported) == 11 and not any("000" in x["file_name"] for x in exported)
    page = spdl_d2.write_report(run, out=tmp_path, images=images).read_text()
    assert "changed since training" in page and 'alt="000.jpg"' not in page and "alt=" in page


@pytest.mark.parametrize(
    "name", ["classes.json", "pictures.json", "labels.json", "results.json", "first_boxes.pth"]
)
@pytest.mark.parametrize(
    "content",
    [
        '{"format": 1}',
        "[]",
        '{"format": 1, "names": 3, "pictures": [7], "stages": [{}], "images": [], '
        '"annotations": []}',
    ],
)
def test_a_damaged_file_is_named(toy_run, tmp_path, name, content):
    run = shutil.copytree(toy_run, tmp_path / "run")
    (run / name).write_text(content)
    with pytest.raises(SpdlError, match=name):
        spdl_d2.write_report(run)
