import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from detectron2.data.datasets import register_pascal_voc
from detectron2.modeling import build_model
from PIL import Image, ImageDraw
from torchvision.models import get_model

from spdl_d2.config import DINOV2_SMALL_HEAD_WEIGHTS
from spdl_d2.config_files import load_config
from spdl_d2.modeling.objectness import ObjectPrior
from spdl_d2.structures.boxes import Regions
from spdl_d2.structures.records import ImageRecord

ROOT = Path(__file__).parents[1]
TOY_CLASSES = ["bird", "cat"]
# A random two-layer transformer, and a few steps of everything. The stored runs had these.
FORMAT_1_TINY = """
    SPDL.BACKBONE.WEIGHTS '' SPDL.BACKBONE.DINOV2_WIDTH 64 SPDL.BACKBONE.DINOV2_DEPTH 2
    SPDL.PATCHES 48 SPDL.PRECISION float32 SPDL.ITERATIONS 2 SPDL.MIN_STEPS 4
    SPDL.INIT.EPOCHS 0 SPDL.INIT.MIN_STEPS 8 SPDL.FIRST_BOXES.STEPS 5
    SPDL.FIRST_BOXES.ZOOM_PATCHES 48 SPDL.FIRST_BOXES.HEAD_WEIGHTS [1.0]
    SPDL.CLASSIFIER.STEPS 2 SPDL.CLASSIFIER.BATCH 2 SPDL.CLASSIFIER.PROPOSALS 4
    SPDL.CLASSIFIER.CROP_SIZE 28 SOLVER.IMS_PER_BATCH 3 SOLVER.CHECKPOINT_PERIOD 2
    MODEL.ROI_BOX_HEAD.FC_DIM 32 MODEL.ROI_BOX_HEAD.CONV_DIM 8 MODEL.DEVICE cpu
    DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN 40 DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST 40
""".split()  # noqa: SIM905
TINY = [*FORMAT_1_TINY, "SPDL.EDGES.TUNING_STEPS", "2"]
# After TINY, for a test of the object prior, which works with this backbone alone.
REAL_BACKBONE = [
    "SPDL.BACKBONE.WEIGHTS",
    "facebook/dinov2-small",
    "SPDL.FIRST_BOXES.HEAD_WEIGHTS",
    str(list(DINOV2_SMALL_HEAD_WEIGHTS)),
]
# For a stock ResNet-FPN.
SMALL_RESNET = """
    MODEL.WEIGHTS '' MODEL.RESNETS.RES2_OUT_CHANNELS 16 MODEL.FPN.OUT_CHANNELS 16
    MODEL.RESNETS.WIDTH_PER_GROUP 4 MODEL.PIXEL_STD [57.,57.,57.]
    MODEL.ROI_BOX_HEAD.FC_DIM 16 SOLVER.BASE_LR 0.00001 SOLVER.IMS_PER_BATCH 2 SOLVER.STEPS ()
    INPUT.MIN_SIZE_TEST 64 INPUT.MIN_SIZE_TRAIN (64,) DATALOADER.NUM_WORKERS 0
""".split()  # noqa: SIM905


def documented_code(page, heading):
    """The first Python block under a heading of one of the docs."""
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1]
    return section.split("```python\n")[1].split("```")[0]


def voc_xml(objects, width=96, height=72):
    """`objects` are (name, (xmin, ymin, xmax, ymax), difficult)."""
    items = "".join(
        f"<object><name>{name}</name><pose>Left</pose><truncated>0</truncated>"
        f"<difficult>{difficult}</difficult><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, (x1, y1, x2, y2), difficult in objects
    )
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>{size}{items}</annotation>"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_image(path, size=(32, 24)):
    """Noise that differs from path to path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(os.fsencode("/".join(path.parts[-3:]))))
    Image.fromarray(random.integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(path, "PNG")
    return path


def write_toy_set(root, count=12):
    """Red birds and blue cats; every fourth image has both."""
    random, rows = np.random.default_rng(0), []
    (root / "JPEGImages").mkdir(parents=True)
    for index in range(count):
        image = Image.fromarray(random.integers(110, 130, (72, 96, 3), dtype=np.uint8))
        objects = []
        for label in (0, 1) if index % 4 == 3 else (index % 2,):
            x, y = 48 * label + random.integers(2, 14), random.integers(2, 36)
            ImageDraw.Draw(image).rectangle((x, y, x + 31, y + 31), ("red", "blue")[label])
            objects.append((TOY_CLASSES[label], (x + 1, y + 1, x + 32, y + 32), 0))
        image.save(root / "JPEGImages" / f"{index:03}.jpg", quality=95)
        write(root / "Annotations" / f"{index:03}.xml", voc_xml(objects))
        rows.append(f"{index:03}.jpg,{';'.join(name for name, *_ in objects)}\n")
    write(root / "tags.csv", "image,tags\n" + "".join(rows))
    splits = {"trainval": range(count - 1), "test": range(count - 3, count), "both": (3, 7, 11)}
    for split, ids in splits.items():
        write(root / "ImageSets/Main" / f"{split}.txt", "".join(f"{x:03}\n" for x in ids))
    return root


def write_tiny_dinov2(folder):
    """Weights in the model hub's form that fit TINY."""
    from transformers import Dinov2Config, Dinov2Model  # Slow to import.

    shape = Dinov2Config(hidden_size=64, num_hidden_layers=2, num_attention_heads=1, image_size=518)
    Dinov2Model(shape).save_pretrained(folder)
    return str(folder)


def write_tiny_sam(folder):
    from transformers import Sam2Config, Sam2Model

    config = Sam2Config(
        vision_config={
            "backbone_config": {
                "model_type": "sam2_hiera_det_model",
                "hidden_size": 8,
                "blocks_per_stage": [1, 1, 1, 1],
                "embed_dim_per_stage": [8, 16, 32, 64],
                "global_attention_blocks": [],
            },
            "backbone_channel_list": [64, 32, 16, 8],
            "fpn_hidden_size": 32,
        },
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2},
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    Sam2Model(config).save_pretrained(folder)
    return str(folder)


def tiny_sam_settings(folder):
    weights = write_tiny_sam(folder)
    return ["SPDL.MASKS.WEIGHTS", weights, "SPDL.MASKS.INPUT_SIZE", 64, "SPDL.MASKS.POINTS", 4]


@contextmanager
def tiny_prior():
    """Gives TINY's backbone a random object prior, which given boxes tune for two steps."""
    torch.manual_seed(0)
    prior = ObjectPrior(64).requires_grad_(False).eval()
    with mock.patch.multiple(
        "spdl_d2.seeding.sources.prior", load_prior=lambda _: prior, _TUNING_STEPS=2
    ):
        yield


def register_toy(root, split="trainval"):
    name = f"toy_{uuid.uuid4().hex}"
    register_pascal_voc(name, str(root), split, 2007, TOY_CLASSES)
    return name


def toy_config(root, out, *settings, config="sp_voc07"):
    sets = ["DATASETS.TRAIN", [register_toy(root)], "DATASETS.TEST", [register_toy(root, "test")]]
    return load_config(config, [*TINY, *sets, "OUTPUT_DIR", str(out), *settings])


def tiny_model(*settings, config="sp_voc07"):
    torch.manual_seed(0)
    return build_model(load_config(config, [*TINY, "MODEL.ROI_HEADS.NUM_CLASSES", 2, *settings]))


def slim_convnet(name):
    """torchvision's network, but fc6 and fc7, which are most of its weights, have 16 units."""
    if name.startswith("resnet"):
        return get_model(name)
    with torch.device("meta"):
        net = get_model(name)
    for layer in net.features.to_empty(device="cpu"):
        if isinstance(layer, torch.nn.Conv2d):
            layer.reset_parameters()
    for index, layer in enumerate(net.classifier):
        if isinstance(layer, torch.nn.Linear):
            sides = (
                16 if side == 4096 else side for side in (layer.in_features, layer.out_features)
            )
            net.classifier[index] = torch.nn.Linear(*sides)
    return net


def python(*arguments, timeout=240, cwd=ROOT, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {key: str(value) for key, value in environment.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_same_model(first, second):
    a, b = (torch.load(Path(run) / "model_final.pth")["model"] for run in (first, second))
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def record(tags=(), **fields):
    """An image of 100 by 100 that has no file."""
    return ImageRecord("", "", 0, 100, 100, "", tags, **fields)


def regions_of(scores):
    """Proposal i is (10i, 0, 10i + 8, 8); regression for class c moves it down by c + 1."""
    scores = np.array(scores, np.float32)
    proposals = np.array([[10 * i, 0, 10 * i + 8, 8] for i in range(len(scores))], np.float32)
    shifts = np.outer(np.arange(1, scores.shape[1] + 1), [0, 1, 0, 1])
    return Regions(scores, proposals[:, None] + shifts.astype(np.float32), proposals)
