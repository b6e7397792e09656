"""Exports in the readers of Ultralytics, CVAT and Label Studio; see docs/exports.md."""

import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from spdl_d2.export.formats import FORMATS
from spdl_d2.structures.boxes import ScoredBoxes
from tests.export.conftest import FOUND, MODEL_BOXES, encode
from tests.helpers import ROOT

CONSUMERS = os.environ.get("SPDL_TEST_CONSUMERS")
pytestmark = pytest.mark.skipif(
    not CONSUMERS, reason="SPDL_TEST_CONSUMERS does not name a Python that has the other tools"
)


def check(export, *options):
    command = [CONSUMERS, ROOT / "tools/check_exports.py", export, *options]
    result = subprocess.run(command, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    return {
        line.split(":")[0] for line in result.stdout.splitlines() if ": the same" in line
    }, result


def test_every_reader_finds_the_same_boxes_and_yolo_trains(export, tmp_path):
    (tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (24, 32)).save(tmp_path / "photos/turned.jpg", exif=exif)
    for kind in FORMATS:
        out = export(kind, FOUND | {"turned.jpg": MODEL_BOXES, "d.gif": MODEL_BOXES})
    agreeing, result = check(out, "--train", "--send-back", tmp_path / "back")
    assert len(agreeing) == 6 and result.returncode == 0


def test_masks_and_folders_load_too(export):
    mask = np.zeros((24, 32), bool)
    mask[6:12, 8:16] = mask[14:18, 20:24] = True
    boxes = ScoredBoxes([[8, 6, 24, 18], [0, 0, 9, 9]], [0, 1], [1, 1], masks=[encode(mask), None])
    for kind in FORMATS:
        out = export(kind, dict.fromkeys(["cats/a.png", "x/images/b.png", "c.png"], boxes))
    agreeing, result = check(out, "--train")
    # The other two readers of YOLO files know neither polygons nor folders.
    assert agreeing >= {"coco, Datumaro", "voc, Datumaro", "yolo, Ultralytics"}
    assert "label-studio, Label Studio" in agreeing and "trained" in result.stdout
