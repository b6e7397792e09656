import json
import re

import pytest
import torch
from detectron2.modeling import build_backbone, build_model

from spdl_d2 import Predictor, SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.modeling.backbones import convnets, hub
from tests.helpers import ROOT, TINY, slim_convnet

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 64}


def backbone(source):
    return build_backbone(load_config("sp_voc07", ["SPDL.BACKBONE.WEIGHTS", str(source)])).eval()


def save_transformers_model(folder, kind, **sizes):
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(kind, **SIZES, **sizes)).eval()
    for parameter in model.parameters():  # Registers and class tokens start as zeros.
        parameter.data += 0.02 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


@torch.no_grad()
def test_the_default_backbone_equals_the_transformers_model():
    from transformers import Dinov2Model

    ours, images = backbone("facebook/dinov2-small"), torch.randn(2, 3, 56, 84)
    expected = Dinov2Model.from_pretrained("facebook/dinov2-small")(images).last_hidden_state[:, 1:]
    torch.testing.assert_close(ours(images)["tokens"].flatten(2).mT, expected, atol=2e-3, rtol=0)
    rounded = ours.bfloat16()(images.bfloat16())["tokens"].flatten(2).mT
    assert torch.cosine_similarity(rounded.float(), expected, dim=2).mean() > 0.99


@torch.no_grad()
def test_the_mixed_layers_are_the_sixth_the_ninth_and_the_last():
    from transformers import Dinov2Model

    theirs, images = Dinov2Model.from_pretrained("facebook/dinov2-small"), torch.randn(1, 3, 28, 42)
    layers = theirs(images, output_hidden_states=True).hidden_states
    expected = sum(theirs.layernorm(layers[depth][:, 1:]) for depth in (6, 9, 12)) / 3**0.5
    ours = backbone("facebook/dinov2-small")(images)["mixed_layers"].flatten(2).mT
    torch.testing.assert_close(ours, expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("kind", "mix", "read"),
    [("dinov2", True, "mixed_layers"), ("dinov2", False, "tokens"), ("vit", True, "tokens")],
)
@torch.no_grad()
def test_the_two_stage_detector_reads_the_mixed_layers_where_it_can(tmp_path, kind, mix, read):
    save_transformers_model(tmp_path, kind, patch_size=8)
    settings = ["SPDL.BACKBONE.WEIGHTS", str(tmp_path), "SPDL.DENSE.MIX_LAYERS", mix]
    model = build_model(load_config("default", settings)).eval()
    features = model.embed(255 * torch.rand(1, 3, 32, 32))
    assert set(features) == {"tokens", read}
    from_all = model.score_regions(features, None, (32, 32))
    from_one = model.score_regions({read: features[read]}, None, (32, 32))
    torch.testing.assert_close(from_one.scores, from_all.scores)


@pytest.mark.parametrize("kind", ["dinov2", "dinov2_with_registers"])
@torch.no_grad()
def test_dinov2s_sizes_come_from_its_own_config(tmp_path, kind):
    theirs, images = (
        save_transformers_model(tmp_path, kind, patch_size=8),
        torch.randn(1, 3, 24, 40),
    )
    ours = backbone(tmp_path)
    expected = theirs(images).last_hidden_state[:, -15:]
    torch.testing.assert_close(ours(images)["tokens"].flatten(2).mT, expected, atol=1e-4, rtol=0)
    views = [images[0], torch.randn(3, 16, 16)]
    for view, together in zip(views, ours.forward_with_affinity(views), strict=True):
        torch.testing.assert_close(together, ours.forward_with_affinity([view])[0])


@torch.no_grad()
def test_a_timm_vit_gets_its_own_normalisation(tmp_path):
    import timm
    from timm.models._hub import save_for_hf

    sizes = {"embed_dim": 24, "depth": 1, "num_heads": 2, "img_size": 32}
    theirs = timm.create_model("vit_tiny_patch16_224", **sizes).eval()
    save_for_hf(theirs, tmp_path, model_args=sizes, safe_serialization=True)
    pixels, cfg = 255 * torch.rand(1, 3, 32, 32), load_config("sp_voc07")
    mean, std = (torch.tensor(x).view(3, 1, 1) for x in (cfg.MODEL.PIXEL_MEAN, cfg.MODEL.PIXEL_STD))
    ours = backbone(tmp_path)((pixels - mean) / std)["tokens"].flatten(2).mT
    torch.testing.assert_close(
        ours, theirs.forward_features(pixels / 127.5 - 1)[:, 1:], atol=1e-4, rtol=0
    )


def test_another_vit_trains_says_what_it_cannot_do_and_predicts_alone(toy, tmp_path, spdl):
    save_transformers_model(tmp_path / "vit", "vit", intermediate_size=32, patch_size=16)
    run, settings = tmp_path / "run", [*TINY, "SPDL.BACKBONE.WEIGHTS", tmp_path / "vit"]
    assert "cannot split groups" in spdl("train", toy / "JPEGImages", "--out", run, *settings)
    (tmp_path / "vit").rename(tmp_path / "gone")
    assert len(Predictor(run, min_score=0)(toy / "JPEGImages/000.jpg")) > 0


@torch.no_grad()
def test_timms_vgg_gives_the_same_vectors_as_in_timm(tmp_path, monkeypatch):
    import timm

    with torch.device("meta"):
        theirs = timm.create_model("vgg16").eval()
    theirs.pre_logits.fc1 = torch.nn.Conv2d(512, 16, 7)  # As slim as `slim_convnet`.
    theirs.pre_logits.fc2, theirs.head.fc = torch.nn.Conv2d(16, 16, 1), torch.nn.Linear(16, 1000)
    theirs.features = slim_convnet("vgg16").features
    torch.save(theirs.state_dict(), tmp_path / "vgg.pth")
    monkeypatch.setattr(convnets, "get_model", slim_convnet)
    cfg = load_config("paper/voc07_vgg16", ["SPDL.BACKBONE.WEIGHTS", str(tmp_path / "vgg.pth")])
    ours, pooled = convnets.cut_network(cfg.SPDL.BACKBONE), torch.randn(2, 512, 7, 7)
    torch.testing.assert_close(ours.top.eval()(pooled), theirs.pre_logits(pooled).flatten(1))


def test_every_backbone_that_the_docs_or_configs_name_is_pinned():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("configs/**/*.yaml")]
    text = " ".join(file.read_text() for file in files)
    named = set(re.findall(r"\b(?:facebook|timm|google|openai|microsoft)/[\w.-]*\w", text))
    backbones = {x for x in named if "/sam" not in x and "/siglip" not in x}
    assert len(backbones) > 3 and backbones <= hub._PINNED.keys()


def test_a_model_that_is_no_vit_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "no_such_kind"}))
    with pytest.raises(SpdlError, match="plain vision transformer"):
        backbone(tmp_path)


@pytest.mark.parametrize("path", ["./wieghts", "weights/dino.safetensors", "a/b/c", "~/nothing"])
def test_a_mistyped_path_is_reported_as_a_path(path):
    with pytest.raises(SpdlError, match="there is no file or folder"):
        backbone(path)
