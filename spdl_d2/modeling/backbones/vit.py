"""Any vision transformer that timm or `transformers` knows, as a Detectron2 backbone."""

import inspect
import json
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

from ...errors import SpdlError
from ..weights import load_exactly
from .dinov2 import DinoV2, from_hub_names
from .hub import read_model_config, read_pretrained

_DINOV2_HEAD_WIDTH = 64


class HubViT(Backbone):
    """A library's ViT, whose last patch tokens are the features "tokens".

    Args:
        net: the model, from timm or from `transformers`.
        patch, width: the side of its patches, and its tokens' length.
        scale, shift: for each colour, what turns the detector's normalisation into the model's.
    """

    scale: Tensor
    shift: Tensor

    def __init__(
        self, *, net: nn.Module, patch: int, width: int, scale: Tensor, shift: Tensor
    ) -> None:
        super().__init__()
        self.net, self.patch = net, patch
        self.register_buffer("scale", scale.view(3, 1, 1))
        self.register_buffer("shift", shift.view(3, 1, 1))
        takes_flag = "interpolate_pos_encoding" in inspect.signature(net.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if takes_flag else {}
        self._out_features = ["tokens"]
        self._out_feature_channels = {"tokens": width}
        self._out_feature_strides = {"tokens": patch}

    @property
    def size_divisibility(self) -> int:
        return self.patch

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = images * self.scale + self.shift
        if forward_features := getattr(self.net, "forward_features", None):  # timm
            tokens = forward_features(images)
        else:
            tokens = self.net(images, **self._options).last_hidden_state
        rows, columns = images.shape[2] // self.patch, images.shape[3] // self.patch
        patches = tokens[:, -rows * columns :].transpose(1, 2)  # Class tokens and such come first.
        return {"tokens": patches.reshape(*patches.shape[:2], rows, columns)}


def _describe(options: CfgNode) -> dict[str, Any]:
    """The model's own config, with the "mean" and "std" of its inputs; empty if it has none."""
    if options.ARCHITECTURE:
        return json.loads(options.ARCHITECTURE)
    if not options.WEIGHTS:
        return {}
    config = read_model_config(options.WEIGHTS, options.REVISION, "config.json")
    if not config or _is_dinov2(config):
        return config
    if "pretrained_cfg" in config:
        return config | {key: config["pretrained_cfg"].get(key) for key in ("mean", "std")}
    inputs = read_model_config(options.WEIGHTS, options.REVISION, "preprocessor_config.json")
    return config | {"mean": inputs.get("image_mean"), "std": inputs.get("image_std")}


def _is_dinov2(config: dict[str, Any]) -> bool:
    """Whether `DinoV2` can be this model. The giant has another kind of MLP."""
    is_family = config.get("model_type") in ("dinov2", "dinov2_with_registers")
    return is_family and not config.get("use_swiglu_ffn")


def _build_dinov2(config: dict[str, Any], options: CfgNode) -> DinoV2:
    if config:
        backbone = DinoV2(
            width=config["hidden_size"],
            depth=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            mlp_ratio=config["mlp_ratio"],
            patch=config["patch_size"],
            grid=config["image_size"] // config["patch_size"],
            registers=config.get("num_register_tokens", 0),
        )
    else:
        width, depth = options.DINOV2_WIDTH, options.DINOV2_DEPTH
        backbone = DinoV2(width=width, depth=depth, heads=width // _DINOV2_HEAD_WIDTH)
    if options.WEIGHTS:
        weights = from_hub_names(read_pretrained(options.WEIGHTS, options.REVISION))
        load_exactly(backbone, weights, options.WEIGHTS)
    return backbone


def _timm_model(config: dict[str, Any], options: CfgNode) -> tuple[nn.Module, int, int]:
    import timm

    sizes = config.get("model_args", {}) | {"num_classes": 0, "dynamic_img_size": True}
    if options.WEIGHTS:
        weights = read_pretrained(options.WEIGHTS, options.REVISION)
        sizes["pretrained_cfg"] = config["pretrained_cfg"] | {"state_dict": weights}
    else:
        sizes["pretrained_cfg"] = config["pretrained_cfg"]
    net: Any = timm.create_model(config["architecture"], pretrained=bool(options.WEIGHTS), **sizes)
    return net, net.patch_embed.patch_size[0], net.num_features


def _transformers_model(config: dict[str, Any], options: CfgNode) -> tuple[nn.Module, int, int]:
    from transformers import AutoConfig, AutoModel

    own = {key: value for key, value in config.items() if key not in ("mean", "std")}
    shape = AutoConfig.for_model(**own)
    if options.WEIGHTS:
        net = AutoModel.from_pretrained(
            options.WEIGHTS, revision=options.REVISION or "main", dtype=torch.float32
        )
    else:
        net = AutoModel.from_config(shape, dtype=torch.float32)
    net = getattr(net, "vision_model", net)  # Of CLIP and its kind, the image tower.
    if getattr(net, "pooler", None) is not None:
        net.pooler = None  # It is unused, and often missing from the weights.
    if hasattr(net.config, "mask_ratio"):
        raise ValueError("it shuffles its patches")
    return net, net.config.patch_size, net.config.hidden_size


def _build_hub_vit(config: dict[str, Any], cfg: CfgNode) -> HubViT:
    options = cfg.SPDL.BACKBONE
    our_mean, our_std = torch.tensor(cfg.MODEL.PIXEL_MEAN), torch.tensor(cfg.MODEL.PIXEL_STD)
    mean = 255 * torch.tensor(config["mean"]) if config.get("mean") else our_mean
    std = 255 * torch.tensor(config["std"]) if config.get("std") else our_std
    try:
        load = _timm_model if "pretrained_cfg" in config else _transformers_model
        net, patch, width = load(config, options)
        scale, shift = our_std / std, (our_mean - mean) / std
        backbone = HubViT(net=net, patch=patch, width=width, scale=scale, shift=shift)
        with torch.no_grad():
            backbone.eval()(torch.zeros(1, 3, 2 * patch, 3 * patch))
    except SpdlError:
        raise
    except Exception as error:  # A model of another kind can fail anywhere in either library.
        cause = str(error).strip().partition("\n")[0]
        raise SpdlError(
            f"Cannot use '{options.WEIGHTS}' as a backbone: {cause}\nSPDL.BACKBONE.WEIGHTS must "
            "be a plain vision transformer that takes images of any size."
        ) from error
    return backbone.train()


@BACKBONE_REGISTRY.register()
def build_spdl_dinov2_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> Backbone:
    """The ViT that SPDL.BACKBONE.WEIGHTS names, DINOv2 or any other."""
    config = _describe(cfg.SPDL.BACKBONE)
    if not config or _is_dinov2(config):
        backbone: Backbone = _build_dinov2(config, cfg.SPDL.BACKBONE)
    else:
        backbone = _build_hub_vit(config, cfg)
    # A run stores this, so that its detector can be rebuilt without the hub.
    backbone.architecture = json.dumps(config) if config else ""
    return backbone
