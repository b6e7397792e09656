import sys

import numpy as np
import pytest
import torch
from safetensors import safe_open

from spdl_d2 import SpdlError
from spdl_d2.modeling import pretrained
from tests.helpers import REAL_BACKBONE, TINY


def backbone_of(path):
    with safe_open(path, "pt") as file:
        return file.metadata()["backbone"]


def test_the_command_builds_weights_that_load_and_then_continues(tool, toy, tmp_path, monkeypatch):
    digest, out = backbone_of(pretrained.FOLDER / pretrained.PRIOR_FILE), tmp_path / "out"
    flags = [toy / "JPEGImages", "--tags", toy / "tags.csv", "--work", tmp_path, "--out", out]
    flags += ["--scenes", 3, "--prior-steps", 2, "--edge-steps", 2]
    flags += ["--settings", *TINY, *REAL_BACKBONE, "SPDL.ITERATIONS", 0, "SPDL.INIT.MIN_STEPS", 30]
    monkeypatch.setattr(sys, "argv", ["", *map(str, flags)])
    tool("weights.__main__").main()
    assert [backbone_of(path) for path in out.iterdir()] == [digest, digest]

    monkeypatch.setattr(pretrained, "FOLDER", out)
    features, box = torch.randn(384, 6, 8), torch.tensor([[0.2, 0.2, 0.6, 0.7]])
    assert all(x.isfinite().all() for x in pretrained.load_prior(digest)(features))
    refiner = pretrained.load_refiner(384, digest)
    assert refiner.project.weight.any()  # It starts from zeros.
    assert refiner(torch.zeros(3, 84, 112), features, box, 1).isfinite().all()

    first = (out / pretrained.PRIOR_FILE).read_bytes()
    monkeypatch.delattr(tool("weights.prior_examples"), "ScenePainter")
    monkeypatch.setattr(tool("weights.__main__"), "train_refiner", lambda *_: refiner)
    tool("weights.__main__").main()
    assert (out / pretrained.PRIOR_FILE).read_bytes() == first


def test_scenes_need_some_background_but_no_cut_outs(tool, toy, monkeypatch):
    scenes = tool("weights.pasted_scenes")
    monkeypatch.setattr(scenes, "_MOST_TRIES", 50)

    def painter(box):
        photo = scenes.Photo(toy / "JPEGImages/000.jpg", np.array([box], float))
        return scenes.ScenePainter([photo], [], np.random.default_rng(0))

    paint = painter([0, 0, 5, 5])
    assert all(len(paint().boxes) for _ in range(4))
    with pytest.raises(SpdlError, match="more background"):
        painter([0, 0, 96, 72])()
