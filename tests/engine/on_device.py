"""`python -m tests.engine.on_device DEVICE OUT [CASE ...]` runs every method and recipe there.

DEVICE is a real one, or "sim". That one cannot be taken away again, and so needs its own process.
"""

import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from detectron2.engine.hooks import CallbackHook

from spdl_d2 import Predictor, SelfPacedTrainer, train
from spdl_d2.runs.extents import read_extents
from spdl_d2.runs.folder import ModelFolder
from tests import simdevice
from tests.helpers import (
    TINY,
    tiny_prior,
    tiny_sam_settings,
    toy_config,
    voc_xml,
    write,
    write_toy_set,
)

ON_DEVICE = ["SPDL.PRECISION", "bfloat16", "SPDL.ITERATIONS", 1]
SHORT = ["SPDL.INIT.MIN_STEPS", 2, "SPDL.MIN_STEPS", 2, "SPDL.EPOCHS", 0, "SPDL.TEST_SUBSET", 2]
CONVNET = [
    *("SPDL.TRAIN_SUBSET", 2, "SPDL.PROTOCOL", "mil", "SPDL.INIT.CLASS_CAPS", []),
    *("SPDL.CLASSIFIER.STEPS", 1, "DATALOADER.NUM_WORKERS", 0, "SOLVER.BASE_LR", 1e-6),
    *("MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE", 4, "DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN", 4),
    *("DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST", 4, "SPDL.PATCHES", 12),
]


def recipe(config, settings, toy, out):
    SelfPacedTrainer(toy_config(toy, out, *ON_DEVICE, *SHORT, *settings, config=config)).train()
    places = []
    torch.load(out / "model_final.pth", lambda storage, place: places.append(place) or storage)
    assert set(places) == {"cpu"}
    assert len(Predictor(out, min_score=0, device=DEVICE)(toy / "JPEGImages/000.jpg")) > 0


def accurate(toy, out):
    extents = ["SPDL.OBJECTS.EXTENTS", [["bird", "whole"], ["cat", "part"]]]
    recipe("accurate", [*tiny_sam_settings(out / "sam"), *extents], toy, out)
    assert all("EXTENTS" in x.reason for x in read_extents(ModelFolder(out)))
    assert len(read_extents(ModelFolder(out))) == 2


def zooming(toy, out):
    with mock.patch("spdl_d2.modeling.two_stage.zooming._LEAST_SCORE", 0):  # For windows.
        recipe("default", ["SPDL.DENSE.ZOOMS", 1, "SPDL.TILES.MAX_IMAGE_PATCHES", 0], toy, out)


def given_boxes_and_continuing(toy, out):
    boxes = write(out / "boxes/000.xml", voc_xml([("bird", (6, 7, 50, 60), 0)])).parent
    settings = [*TINY, *ON_DEVICE, *SHORT]
    train(toy / "JPEGImages", out / "first", boxes=boxes, settings=settings)
    train(toy / "JPEGImages", out / "second", from_run=out / "first", settings=ON_DEVICE)


def operations_in_a_step(config, most, toy, out):
    settings = [*ON_DEVICE, *SHORT, "SOLVER.IMS_PER_BATCH", 16, "SPDL.ITERATIONS", 0]
    trainer = SelfPacedTrainer(
        toy_config(toy, out, *settings, "SPDL.INIT.MIN_STEPS", 4, config=config)
    )
    counts = []
    trainer._hooks.insert(
        1,
        CallbackHook(
            before_step=lambda _: simdevice.COUNTS.clear(),
            after_step=lambda _: counts.append(simdevice.COUNTS.total()),
        ),
    )
    trainer.train()
    assert 0 < min(counts) <= most, counts  # The first step, and a checkpoint, take more.


CASES = {
    "default": partial(recipe, "default", []),
    "accurate": accurate,
    "zooming": zooming,
    "selfpaced": partial(recipe, "sp_voc07", []),
    "algorithm_1": partial(recipe, "ablations/sp", ["SPDL.PROTOCOL", "sp_siml"]),
    "disc": partial(recipe, "disc_voc07", []),
    "paper": partial(recipe, "paper/voc07_resnet18", CONVNET),
    "given_boxes": given_boxes_and_continuing,
    "operations": partial(operations_in_a_step, "sp_voc07", 350),
    "operations_of_two_stages": partial(operations_in_a_step, "default", 700),
}

if __name__ == "__main__":
    DEVICE, folder, *names = sys.argv[1:]
    ON_DEVICE += ["MODEL.DEVICE", DEVICE]
    if DEVICE == "sim":
        simdevice.install()
    else:
        del CASES["operations"], CASES["operations_of_two_stages"]
    Path(folder).mkdir(parents=True, exist_ok=True)
    out = Path(tempfile.mkdtemp(dir=folder))
    toy, failed = write_toy_set(out / "VOC2007"), []
    for name in names or CASES:
        try:
            with tiny_prior():
                CASES[name](toy, out / name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    sys.exit(f"Failed: {failed}" if failed else 0)
