"""Our evaluator beside Detectron2's, on the same detections."""

import numpy as np
import pytest
from detectron2.data import MetadataCatalog
from detectron2.evaluation import PascalVOCDetectionEvaluator

from spdl_d2 import ScoredBoxes, SelfPacedTrainer
from spdl_d2.datasets.registered import load_ground_truth, load_tagged_set
from spdl_d2.engine.scoring import run_evaluator
from tests.helpers import documented_code, register_toy, toy_config


def scores_of_both(cfg, name, records, found):
    evaluators = SelfPacedTrainer.build_evaluator(cfg, name), PascalVOCDetectionEvaluator(name)
    return [run_evaluator(x, records, found)["bbox"] for x in evaluators]


@pytest.mark.parametrize("seed", range(3))
def test_they_agree_where_three_decimals_tell_the_scores_apart(toy, tmp_path, seed):
    name, random = register_toy(toy), np.random.default_rng(seed)
    images, scores = load_tagged_set((name,)), iter(random.permutation(1000) / 1000)
    found = [
        ScoredBoxes(
            np.repeat(truth.boxes, 3, axis=0) + random.uniform(-7, 7, (3 * len(truth.boxes), 4)),
            np.repeat(truth.classes, 3),
            [next(scores) for _ in range(3 * len(truth.boxes))],
        )
        for truth in load_ground_truth([name], images.records, images.classes)
    ]
    ours, theirs = scores_of_both(toy_config(toy, tmp_path), name, images.records, found)
    assert 0 < ours["AP75"] < ours["AP50"] < 100
    assert [ours["AP50"], ours["AP75"]] == pytest.approx([theirs["AP50"], theirs["AP75"]])


def test_only_ours_ranks_by_the_fourth_decimal(toy, tmp_path):
    name = register_toy(toy)
    images = load_tagged_set((name,))
    found = [
        ScoredBoxes.join(
            ScoredBoxes(truth.boxes + shift, truth.classes, np.full(len(truth.boxes), score))
            for shift, score in ((40, 0.9998), (0, 0.9999))
        )
        for truth in load_ground_truth([name], images.records, images.classes)
    ]
    ours, theirs = scores_of_both(toy_config(toy, tmp_path), name, images.records, found)
    assert ours["AP50"] == ours["AP50-cat"] == pytest.approx(100) and theirs["AP50"] < 90


def test_the_documented_test_loader_reads_voc_2007(toy, tmp_path, monkeypatch):
    metadata = MetadataCatalog.get("spdl_voc_2007_test")
    monkeypatch.setitem(vars(metadata), "dirname", str(toy))
    exec(documented_code("plugin.md", "Evaluators"), names := {"cfg": toy_config(toy, tmp_path)})
    assert [image["image_id"] for (image,) in names["loader"]] == ["009", "010", "011"]
    assert metadata.year == 2007 and not metadata.private_boxes
