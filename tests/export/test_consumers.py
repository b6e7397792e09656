"""Exports in the readers of other tools; see docs/exports.md."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spdl_d2.structures.boxes import ScoredBoxes
from tests.export.conftest import FOUND, MODEL_BOXES, encode
from tests.helpers import ROOT

ALL_TOOLS = os.environ.get("SPDL_TEST_CONSUMERS")  # A Python that has all of the other tools.
ULTRALYTICS = Path(sys.prefix, "ultralytics")  # Where `make test` puts it.
KINDS = ("coco", "voc", "yolo", "label-studio", "csv")
pytestmark = pytest.mark.skipif(
    not (ALL_TOOLS or ULTRALYTICS.is_dir()), reason="`make test` has not installed Ultralytics"
)


def check(export, *options):
    """The readers that find the same boxes, and how the check ended."""
    command = [ALL_TOOLS or sys.executable, ROOT / "tools/check_exports.py", export, *options]
    variables = os.environ | ({} if ALL_TOOLS else {"PYTHONPATH": str(ULTRALYTICS)})
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    return {x.split(":")[0] for x in result.stdout.splitlines() if ": the same" in x}, result


def test_every_reader_finds_the_same_boxes_and_yolo_trains(export, tmp_path):
    (tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (24, 32)).save(tmp_path / "photos/turned.jpg", exif=exif)
    for kind in KINDS:
        out = export(kind, FOUND | {"turned.jpg": MODEL_BOXES, "d.gif": MODEL_BOXES})
    options = ["--send-back", tmp_path / "back"] if ALL_TOOLS else []
    agreeing, result = check(out, "--train", *options)
    assert agreeing >= {"yolo, ultralytics", "yolo, supervision", "coco, supervision"}
    assert len(agreeing) == (8 if ALL_TOOLS else 3) and result.returncode == 0


def test_masks_and_folders_load_too(export):
    mask = np.zeros((24, 32), bool)
    mask[6:12, 8:16] = mask[14:18, 20:24] = True
    boxes = ScoredBoxes([[8, 6, 24, 18], [0, 0, 9, 9]], [0, 1], [1, 1], masks=[encode(mask), None])
    for kind in KINDS:
        out = export(kind, dict.fromkeys(["cats/a.png", "x/images/b.png", "c.png"], boxes))
    agreeing, result = check(out, "--train")
    # The other readers of YOLO files know no folders.
    assert agreeing >= {"yolo, ultralytics", "coco, supervision"} and "trained" in result.stdout
    if ALL_TOOLS:
        assert agreeing >= {"coco, datumaro", "voc, datumaro", "label-studio, label_studio_sdk"}
