import csv
import os

import numpy as np
import pytest
from pycocotools import mask as coco_masks

from spdl_d2.export.exporter import Exporter
from spdl_d2.export.folder import ExportFolder
from spdl_d2.export.labelled import LabelledImage, LabelledSet
from spdl_d2.export.names import Stems
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes
from tests.export.scenes import BrightSpots
from tests.helpers import ROOT, write_image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

STORED_RUN = ROOT / "tests/stored/format1/run"
CLASSES = ['<b> & "c": d', "no", "海 獅", "=1+1"]
MODEL_BOXES = ScoredBoxes([[0, 0, 32, 24], [3, 5, 20, 11]], [2, 0], [0.75, 0.5])
VERIFIED_BOXES = ScoredBoxes([[8, 6, 24, 18]], [3], [1], verified=True)
FOUND = {"a (1).jpg": MODEL_BOXES, "b.png": NO_BOXES, "c 100%.png": VERIFIED_BOXES}


def encode(mask):
    rle = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def files_in(folder):
    """The visible files, by relative path."""
    paths = [path for path in folder.rglob("[!.]*") if path.is_file()]
    return sorted(path.relative_to(folder).as_posix() for path in paths)


@pytest.fixture
def detector(monkeypatch):
    detector = BrightSpots()
    monkeypatch.setattr("spdl_d2.api.predict.Predictor", lambda *args, **options: detector)
    return detector


@pytest.fixture
def export(tmp_path):
    """Export boxes by image name. The images, 32 x 24, lie in tmp_path/photos."""

    def export(kind, found=FOUND, out=tmp_path / "out", photos=tmp_path / "photos", **options):
        files, stems = {name: photos / name for name in found}, Stems(found)
        for path in files.values():
            if not path.exists():
                write_image(path)
        images = [
            LabelledImage(name, stems[name], 32, 24, boxes, files[name], bool(boxes.verified.any()))
            for name, boxes in found.items()
        ]
        with ExportFolder(out) as folder:
            exporter = Exporter(folder, kind, **options)
            exporter.check(stems, files.items())
            exporter.write(LabelledSet(CLASSES, lambda: images))
        return out

    return export
