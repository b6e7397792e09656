import shutil

import numpy as np
import pytest

from spdl_d2 import ScoredBoxes, export_onnx
from spdl_d2.readers.images import read_image
from spdl_d2.runs.folder import ModelFolder

# Random weights, and a few steps on tiny scenes.
QUICK = {
    "SPDL.BACKBONE.WEIGHTS": "",
    "SPDL.BACKBONE.CONVNET": "mobilenetv4_conv_small_035",
    "SPDL.DENSE.CHANNELS": 32,
    "SPDL.OBJECTS.HANDED": [],
    "SPDL.EPOCHS": 0,
    "SPDL.MIN_STEPS": 4,
    "SOLVER.IMS_PER_BATCH": 2,
    "SOLVER.CHECKPOINT_PERIOD": 2,
}


@pytest.fixture(scope="session")
def taught(toy_run, tmp_path_factory):
    """A copy of the toy run with a small detector that has learnt, and that detector's export."""
    run = shutil.copytree(toy_run, tmp_path_factory.mktemp("taught") / "run")
    teacher = ModelFolder(run)
    records = teacher.records()
    teacher.write_labels(records, [true_boxes(x.file_name) for x in records], teacher.classes())
    settings = QUICK | {"SPDL.MIN_STEPS": 80, "SOLVER.IMS_PER_BATCH": 4}
    settings |= {"SOLVER.CHECKPOINT_PERIOD": 100}
    return run, export_onnx(run, run.parent / "small.onnx", small=True, size=96, settings=settings)


def true_boxes(path):
    """The toy image's red and blue squares."""
    rgb = read_image(path).astype(int)
    boxes = {}
    for label, channel in enumerate((0, 2)):
        ys, xs = np.nonzero(rgb[..., channel] - rgb[..., 1] > 128)
        if len(xs):
            boxes[label] = xs.min(), ys.min(), xs.max() + 1, ys.max() + 1
    return ScoredBoxes(list(boxes.values()), list(boxes), [1] * len(boxes))
