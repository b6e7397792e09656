import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from spdl_d2.readers.class_names import read_class_names
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions
from spdl_d2.readers.ground_truth import GroundTruth
from spdl_d2.structures.boxes import ScoredBoxes
from spdl_d2.structures.records import TaggedSet
from tests.helpers import TINY, read_json, record, write


def test_a_yolo_set_is_laid_out_in_displayed_pixels_without_copies_in_test(tool, tmp_path):
    root = tmp_path / "african-wildlife"
    write(root / "data.yaml", "names: [zebra, rhino]")
    turned = Image.Exif()
    turned[0x0112] = 6
    for split, name, colour in [("train", "a", 0), ("valid", "b", 90), ("test", "c", 0)]:
        write(root / split / "labels" / f"{name}.txt", "0 0.5 0.25 0.5 0.1\n1 0.5 0.5 1 1\n")
        (root / split / "images").mkdir()
        Image.new("L", (200, 100), colour).save(root / split / f"images/{name}.jpg", exif=turned)
    sets = tool("accuracy.sets")
    sets.lay_out(*sets.wildlife(tmp_path, full=False), tmp_path / "out")
    assert read_json(tmp_path / "out/train.json")["annotations"][0]["bbox"] == [25, 40, 50, 20]
    assert (tmp_path / "out/train_tags.csv").read_text() == "image,tags\na.jpg,rhino;zebra\n"
    assert [len(list((tmp_path / "out" / x).iterdir())) for x in sets.SPLITS] == [1, 1, 0]


def test_label_figures_on_a_worked_example(tool):
    boxes = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]], float)
    truth = GroundTruth(boxes, np.zeros(4, int), np.arange(4) == 3, np.zeros(4, bool))
    # Exact, loose (IoU 0.6), a second box on the first object, misplaced, and on the difficult one.
    found = [boxes[0], [20, 0, 26, 10], [0, 0, 10, 9], [80, 0, 90, 10], boxes[3]]
    labels = ScoredBoxes(found, [0] * 5, [5, 4, 3, 2, 1])
    assert tool("accuracy.runs").label_figures([labels], [truth]) == pytest.approx(
        {
            "label_precision": 50,
            "label_recall": 200 / 3,
            "label_F1_75": 200 / 7,
            "label_CorLoc": 100,
        }
    )


def test_answers_are_of_any_class_only_where_there_are_negatives(tool):
    figures = tool("accuracy.presence").answer_figures
    scores = np.array([[0.2, 0.9], [0.3, 0.0], [0.1, 0.0]])
    tagged = np.array([[True, False], [True, False], [False, False]])
    assert list(figures(scores, tagged, [0.5, 0.5]).values()) == pytest.approx([100, 200 / 3, 100])
    tagged[2, 1] = True
    assert list(figures(scores, tagged, [0.5, 0.5]).values()) == pytest.approx([62.5, 0, 200 / 3])


def test_training_is_given_only_the_chosen_images_boxes(tool, bench, tmp_path):
    runs, coco = tool("accuracy.runs"), read_json(bench / "toy/train.json")

    def given(mode, **more):
        job = runs.Job(bench / "toy", tmp_path, mode, per_class=2, **more)
        boxes = runs.training_arguments(job, coco, runs.choose_boxed(job, coco)).get("boxes")
        return boxes and [image["file_name"] for image in read_json(boxes)["images"]]

    assert given("tags") is None and given("control") is None
    assert [len(given(mode)) for mode in ("all", "few", "random")] == [11, 4, 4]
    assert given("few") == given("few_alone") != given("few", draw=1)
    assert len(given("few", share=0.5)) == 6


def test_the_modes_from_names_get_no_tags_and_a_third_of_unrelated_photos(tool, bench, tmp_path):
    runs, coco = tool("accuracy.runs"), read_json(bench / "toy/train.json")
    (bench / "voc").symlink_to(bench / "toy")
    given = runs.training_arguments(
        runs.Job(bench / "toy", tmp_path, "names_unrelated"), coco, set()
    )
    assert given["names"] == ["bird", "cat"] and len(list(given["untagged"].iterdir())) == 5
    summary = read_tagged_folder(
        given["images"], given["tags"], names=read_class_names(given["names"], TagOptions())
    )
    assert len(summary.records) == 11 and not summary.class_counts()


def test_a_models_tags_are_scored_on_a_worked_example(tool):
    said = {"a": record([0]), "b": record([0], unknown=(1,)), "x": record([1]), "y": record()}
    images = TaggedSet(["fox", "owl"], [replace(x, name=name) for name, x in said.items()])
    truth = {"a": {"fox", "owl"}, "b": {"owl"}}
    figures = tool("accuracy.tags").model_tag_figures(images, truth)
    assert list(figures.values()) == pytest.approx([100 / 3, 100 / 3, 100 / 3, 50, 50])


def test_the_table_has_the_mean_of_the_sets_and_the_spread_of_the_runs(tool):
    results = {"tags": {"a": [{"AP50": 10}, {"AP50": 20}], "b": [{"AP50": 30}, {"AP50": 60}]}}
    rows = [line.split("|") for line in tool("accuracy.__main__").table(results).splitlines()[2:]]
    assert [row[4].strip() for row in rows] == ["15.0 ± 7.1", "45.0 ± 21.2", "30.0 ± 14.1"]


def test_warnings_are_counted_among_the_weak_and_the_strong_classes(tool):
    first = {"AP50_by_class": {"a": 5, "b": 29, "c": 50, "d": 90}, "warned": ["a", "c"]}
    second = {"AP50_by_class": {"a": 71, "b": None, "e": 80}, "warned": ["b", "e"]}
    text = tool("accuracy.__main__").warning_rates({"tags": {"one": [first], "two": [second]}})
    assert "1 of the 2 classes under 30" in text and "1 of the 3 over 70" in text


def test_a_run_is_scored_and_never_repeated(tool, bench, tmp_path, monkeypatch, capsys):
    accuracy = tool("accuracy.__main__")
    settings = [*TINY, "SPDL.ITERATIONS", "0", "SPDL.INIT.MIN_STEPS", "2"]
    flags = [str(bench), "--out", str(tmp_path / "out"), "--sets", "toy", "--modes", "hardest"]
    flags += ["--per-class", "1", "--settings", *settings]
    for job in accuracy.plan(accuracy.parse(flags)):
        accuracy.run_job(job)
    monkeypatch.delattr(accuracy, "ProcessPoolExecutor")
    assert accuracy.main(flags) == 0
    results = read_json(next(tmp_path.glob("out/*/table.json")))["results"]
    assert [row["toy"][0]["boxed_images"] for row in results.values()] == [0, 2]
    stages = read_json(next(tmp_path.glob("out/*/toy/tags/seed0/run/results.json")))["stages"]
    assert results["tags"]["toy"][0]["AP75"] == stages[-1]["AP75"]
    assert "hardest_1perclass" in capsys.readouterr().out


def test_stored_detections_that_are_the_true_boxes_score_100(tool, bench, tmp_path):
    coco = read_json(bench / "toy/val.json")
    coco["annotations"] = [item | {"score": 0.5} for item in coco["annotations"]]
    path = write(tmp_path / "annotations.json", json.dumps(coco))
    scores = tool("accuracy.runs").score_detections(path, bench / "toy", "val")
    assert [scores[key] for key in ("AP50", "AP75", "AP")] == pytest.approx([100] * 3)
