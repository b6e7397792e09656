"""DINOv2 as a Detectron2 backbone.

It reads the model hub's weights but has its own modules: checkpoints then keep their keys whatever
`transformers` renames, and attention can take the path that is fastest on a CPU.
"""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn
from torch.nn import functional as F

from .weights import load_exactly, read_pretrained

PATCH = 14
_HEAD_WIDTH = 64
_PRETRAINED_GRID = 37


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor, traces: list[Tensor] | None) -> Tensor:
        qkv = self.qkv(self.norm1(tokens)).unflatten(-1, (3, -1, _HEAD_WIDTH))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        if traces is not None:
            traces.append((query + key)[:, :, 1:])
        if query.is_cpu and query.dtype == torch.bfloat16:
            # Plain products reach the CPU's bfloat16 units, which the fused kernel may not.
            mixed = ((query * _HEAD_WIDTH**-0.5) @ key.mT).softmax(-1) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value)
        tokens = tokens.addcmul(self.scale1, self.proj(mixed.transpose(1, 2).flatten(2)))
        return tokens.addcmul(self.scale2, self.fc2(F.gelu(self.fc1(self.norm2(tokens)))))


class DinoV2(Backbone):
    """The last layer's normalised patch tokens, as the map "tokens" of stride 14."""

    def __init__(self, *, width: int, depth: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, PATCH, PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, 1 + _PRETRAINED_GRID**2, width))
        self.blocks = nn.ModuleList(_Block(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width, 1e-6)
        self.traced_heads = 2 * depth // 3 * (width // _HEAD_WIDTH)
        self._out_features = ["tokens"]
        self._out_feature_channels = {"tokens": width}
        self._out_feature_strides = {"tokens": PATCH}

    @property
    def size_divisibility(self) -> int:
        return PATCH

    def forward(self, images: Tensor, traces: list[Tensor] | None = None) -> dict[str, Tensor]:
        """`traces` receives query plus key, (N, heads, patches, 64), of the upper two thirds."""
        patches = self.patches(images)
        grid = patches.shape[2:]
        positions = self.positions[:, 1:].unflatten(1, (_PRETRAINED_GRID, -1)).permute(0, 3, 1, 2)
        tokens = (patches + F.interpolate(positions, grid, mode="bicubic")).flatten(2).mT
        first = (self.class_token + self.positions[:, :1]).expand(len(images), -1, -1)
        tokens = torch.cat([first, tokens], dim=1)
        for depth, block in enumerate(self.blocks):
            tokens = block(tokens, traces if 3 * depth >= len(self.blocks) else None)
        return {"tokens": self.norm(tokens[:, 1:]).mT.unflatten(2, grid)}


_HUB_NAMES = {
    "embeddings.patch_embeddings.projection": "patches",
    "embeddings.cls_token": "class_token",
    "embeddings.position_embeddings": "positions",
    "encoder.layer": "blocks",
    "attention.output.dense": "proj",
    "layer_scale1.lambda1": "scale1",
    "layer_scale2.lambda1": "scale2",
    "mlp.": "",
    "layernorm": "norm",
}


def _from_hub_names(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in weights.items():
        if ".query." in name:
            parts = [name.replace("query", part) for part in ("query", "key", "value")]
            tensor = torch.cat([weights[part] for part in parts])
            name = name.replace("attention.attention.query", "qkv")
        elif any(part in name for part in (".key.", ".value.", "mask_token")):
            continue
        for theirs, ours in _HUB_NAMES.items():
            name = name.replace(theirs, ours)
        renamed[name] = tensor
    return renamed


@BACKBONE_REGISTRY.register()
def build_spdl_dinov2_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> DinoV2:
    backbone = DinoV2(width=cfg.SPDL.BACKBONE.DINOV2_WIDTH, depth=cfg.SPDL.BACKBONE.DINOV2_DEPTH)
    if source := cfg.SPDL.BACKBONE.WEIGHTS:
        load_exactly(backbone, _from_hub_names(read_pretrained(source)), source)
    return backbone
