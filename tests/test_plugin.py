"""spdl_d2 as other projects meet it."""

import shutil

import torch

from spdl_d2 import Predictor
from tests.helpers import ROOT, SMALL_RESNET, TINY, python, read_json

UNTOUCHED = """
import socket, numpy, PIL.Image
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, ROI_HEADS_REGISTRY

def state():
    entries = {**dict(BACKBONE_REGISTRY), **dict(META_ARCH_REGISTRY), **dict(ROI_HEADS_REGISTRY)}
    entries |= {name: (DatasetCatalog[name], str(MetadataCatalog[name])) for name in DatasetCatalog}
    others = get_cfg().dump(), hasattr(numpy, "int"), PIL.Image.MAX_IMAGE_PIXELS
    return entries | {"others": others}

before = state()
socket.socket.connect = None
import spdl_d2
after = state()
assert all(after[name] == value for name, value in before.items())
assert all("spdl" in name.lower() for name in after.keys() - before.keys())
"""


def test_importing_only_adds_and_downloads_nothing(tmp_path):
    result = python("-c", UNTOUCHED, SPDL_CACHE=tmp_path / "cache")
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "cache").exists()


IMPORTED_FIRST = """
import sys
sys.argv[0] = "spdl"
import spdl_d2
assert "torch" not in sys.modules
from detectron2.config import get_cfg
from detectron2.modeling import META_ARCH_REGISTRY
assert "SpdlTwoStage" in META_ARCH_REGISTRY
cfg = get_cfg()
spdl_d2.add_spdl_config(cfg)
cfg.merge_from_file("configs/default.yaml")
"""


def test_importing_before_detectron2_registers_too_and_prints_no_traceback():
    result = python("-c", IMPORTED_FIRST)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr


def test_without_detectron2_the_import_says_how_to_install_it():
    assert "conda-forge detectron2" in python("-S", "-c", "import spdl_d2", PYTHONPATH="").stderr


def test_the_example_project_shares_its_max_iter_among_the_rounds(toy, tmp_path):
    settings = (
        "SOLVER.MAX_ITER 7 SPDL.ITERATIONS 2 SPDL.CLASSIFIER.STEPS 1 SPDL.CLASSIFIER.BATCH 2 "
    )
    settings += (
        "SPDL.CLASSIFIER.PROPOSALS 2 SPDL.CLASSIFIER.CROP_SIZE 32 SPDL.CLASSIFIER.LR 0.00001"
    )
    places = toy / "JPEGImages", toy / "tags.csv", tmp_path
    result = python("examples/own_project/train.py", *places, *SMALL_RESNET, *settings.split())
    assert result.returncode == 0, result.stderr
    assert [x["name"] for x in read_json(tmp_path / "results.json")["stages"]] == ["W0", "W1", "W2"]
    assert [line[-8:] for line in result.stdout.splitlines() if line.endswith(" steps.")] == [
        "3 steps.",
        "2 steps.",
        "2 steps.",
    ]
    assert len(Predictor(tmp_path, min_score=0)(toy / "JPEGImages/000.jpg")) > 0


def test_a_stock_faster_rcnn_trains_on_exported_boxes(toy, toy_run, tmp_path, spdl):
    spdl("label", toy_run, "--out", tmp_path)
    places = toy / "JPEGImages", tmp_path / "annotations.json", tmp_path / "run"
    settings = ["--test", *places[:2], *SMALL_RESNET, "SOLVER.MAX_ITER", 2]
    result = python("examples/faster_rcnn.py", *places, *settings)
    assert result.returncode == 0, result.stderr
    assert "Evaluation results for true_boxes" in result.stdout
    assert "Average Precision" in result.stdout
    weights = torch.load(tmp_path / "run/model_final.pth", weights_only=False)["model"]
    assert len(weights["roi_heads.box_predictor.cls_score.bias"]) == 3


def test_a_wheel_ships_the_configs_the_weights_and_the_pages(toy, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("spdl_d2", "configs"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.py", "pyproject.toml"):
        shutil.copy(ROOT / name, source)
    options = "--no-deps", "--no-build-isolation", "--no-index"
    assert python("-m", "pip", "install", *options, "--target", site, source).returncode == 0
    shutil.rmtree(source)
    for pattern in ("modeling/shipped/*", "report/*.[hc]*", "review/static/*"):
        ours, theirs = (
            {x.name: x.read_bytes() for x in (root / "spdl_d2").glob(pattern)}
            for root in (ROOT, site)
        )
        assert ours and ours == theirs, pattern
    assert len(list(site.rglob("*.yaml"))) == len(list((ROOT / "configs").rglob("*.yaml")))
    result = python(
        site / "bin/spdl", "train", toy, "--out", "run", *TINY, cwd=tmp_path, PYTHONPATH=site
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run/model_final.pth").is_file()
