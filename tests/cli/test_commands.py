import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from spdl_d2 import Predictor, SpdlError
from spdl_d2.proposals.files import read_proposals
from tests.helpers import TINY, TOY_CLASSES, python, read_json, write, write_image


def test_check_as_json_and_as_text(tmp_path, spdl):
    for name in "abc":
        write_image(tmp_path / f"{name}.png")
    write(tmp_path / "d.jpg", "not an image")
    write(tmp_path / "tags.csv", "image,tags\na,x y\nb,x\nc,y\nd,x")
    summary = json.loads(spdl("check", tmp_path, "--json"))
    assert (summary["images"], summary["classes"]) == (3, {"x": 2, "y": 2})
    assert [item["file"] for item in summary["skipped"]] == ["d.jpg"]
    assert ["too few" in warning for warning in summary["warnings"]] == [True, True, False]
    assert "Spaces separate tags" in spdl("check", tmp_path)
    assert "x y " in spdl("check", tmp_path, "--tag-separator", "none")


def test_a_terminal_that_lacks_a_script_still_gets_the_summary(tmp_path):
    write_image(tmp_path / "猫/1.png")
    result = python("-m", "spdl_d2", "check", tmp_path, PYTHONIOENCODING="ascii")
    assert result.returncode == 0 and r"\u732b" in result.stdout


def test_without_true_boxes_the_figures_are_null(toy_run):
    stage = read_json(toy_run / "results.json")["stages"][-1]
    assert [stage[key] for key in ("mAP", "CorLoc", "precision")] == [None] * 3


def test_labels_agree_with_the_tags(toy, toy_run, tmp_path, spdl):
    spdl("label", toy_run, "--out", tmp_path, "--draw")
    content = read_json(tmp_path / "annotations.json")
    for image, row in zip(
        content["images"], (toy / "tags.csv").read_text().split()[1:], strict=True
    ):
        labels = {x["category_id"] for x in content["annotations"] if x["image_id"] == image["id"]}
        assert f"{image['file_name']},{';'.join(TOY_CLASSES[x - 1] for x in sorted(labels))}" == row
    assert Image.open(tmp_path / "drawn/000.jpg").size == (96, 72)


def test_a_moved_run_predicts_with_its_training_set_and_cache_gone(
    toy, tmp_path, spdl, monkeypatch
):
    shutil.copytree(toy, tmp_path / "set")
    spdl("train", tmp_path / "set", "SPDL.ITERATIONS", 1, "--out", tmp_path / "run", *TINY)
    shutil.rmtree(tmp_path / "set")
    run = (tmp_path / "run").rename(tmp_path / "moved")
    monkeypatch.setenv("SPDL_CACHE", str(tmp_path / "empty"))
    new = write_image(tmp_path / "new/deep/a [1].PNG", (50, 90)).parents[1]
    write(new / "broken.jpg", "")
    for _ in range(2):  # The second time must not take the drawings for images.
        spdl("predict", run, new, "--out", new / "out", "--min-score", 0, "--draw")
    content = read_json(new / "out/annotations.json")
    (image,) = content["images"]
    assert (image["file_name"], image["width"], image["height"]) == ("deep/a [1].PNG", 50, 90)
    boxes = np.array([item["bbox"] for item in content["annotations"]])
    assert len(boxes) and boxes.min() >= 0 and (boxes[:, :2] + boxes[:, 2:] <= (50.01, 90.01)).all()
    spdl("report", run)
    assert "image not found" in (run / "report.html").read_text()


def test_the_predictor_takes_paths_and_bgr_arrays_alike(toy, toy_run, tmp_path):
    array, predictor = cv2.imread(str(toy / "JPEGImages/003.jpg")), Predictor(toy_run, min_score=0)
    cv2.imwrite(str(tmp_path / "a.png"), array)
    first, second = predictor(tmp_path / "a.png"), predictor(array)
    assert (first.image_size, predictor.classes) == ((72, 96), TOY_CLASSES)
    assert first.scores.tolist() == second.scores.tolist() != []
    with pytest.raises(SpdlError, match="uint8"):
        predictor(array / 255)


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
def test_a_runs_own_detections_score_100(toy, toy_run, tmp_path, spdl, monkeypatch, kind):
    shutil.copy(toy / "JPEGImages/003.jpg", tmp_path)
    best = Predictor(toy_run, min_score=0)(tmp_path / "003.jpg").scores[2].item()
    spdl(
        "predict",
        toy_run,
        tmp_path,
        "--out",
        tmp_path / "out",
        "--format",
        kind,
        "--min-score",
        best,
    )
    with pytest.raises(SystemExit, match="nobody has corrected"):
        spdl("eval", toy_run, tmp_path, "--boxes", tmp_path / "out")
    monkeypatch.setattr("spdl_d2.readers.ground_truth.leave_out_predictions", lambda *_: None)
    assert "mAP 100.0" in spdl("eval", toy_run, tmp_path, "--boxes", tmp_path / "out")


def test_proposals_are_named_by_relative_path(tmp_path, spdl):
    for name in ("a/1.jpg", "b/1.v2.jpg"):
        write_image(tmp_path / name)
    spdl("proposals", tmp_path, "--out", tmp_path / "p.pkl")
    assert list(read_proposals(tmp_path / "p.pkl", [])) == ["a/1", "b/1.v2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check {tmp}/none", "none is not a folder"),
        ("check {tmp}", "holds no images"),
        ("check {toy} --tags {tmp}/gone.csv", r"gone\.csv: No such file"),
        ("train {toy} --out {tmp} --config spl", "no config 'spl'.*sp_voc07"),
        ("label {tmp} --out {tmp}", "not a run folder"),
        ("predict {tmp} {toy} --out {tmp}", "not a run folder"),
        ("label {run} --out {toy} --format voc", "written or edited by someone else"),
        ("label {run} --out {toy}/tags.csv", r"Cannot write .*tags\.csv"),
        ("eval {run} {toy} --boxes {toy}/tags.csv", "has no boxes"),
    ],
)
def test_bad_input_ends_with_a_message(toy, toy_run, tmp_path, spdl, arguments, message):
    with pytest.raises(SystemExit, match=message):
        spdl(*arguments.format(tmp=tmp_path, toy=toy, run=toy_run).split())


def test_a_run_from_a_newer_release_is_refused(toy_run, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    write(run / "classes.json", '{"format": 99}')
    with pytest.raises(SpdlError, match="Upgrade"):
        Predictor(run)
