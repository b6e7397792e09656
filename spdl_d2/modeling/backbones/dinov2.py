"""DINOv2 as a Detectron2 backbone.

It reads the model hub's weights but has its own modules: checkpoints then keep their keys whatever
`transformers` renames, and attention can take the path that is fastest on a CPU.
"""

import math
from collections.abc import Sequence
from functools import partial

import torch
from detectron2.modeling import Backbone
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ..attention import attend

MIXED_LAYERS = "mixed_layers"
_MIXED_DEPTHS = (0.5, 0.75, 1.0)  # As shares of the backbone's depth.
# Torch's fused attention uses a CPU's bfloat16 units only if they are Intel's AMX. Elsewhere, plain
# products are faster.
_HAS_AMX = getattr(torch.cpu, "_is_amx_tile_supported", bool)()


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, mlp_ratio: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1 = nn.Linear(width, mlp_ratio * width)
        self.fc2 = nn.Linear(mlp_ratio * width, width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The new (N, L, C) tokens, and the attention's (N, heads, L, D) queries and keys.

        `mask` is (N, 1, 1, L), False for padding.
        """
        qkv = self.qkv(self.norm1(tokens)).reshape(
            tokens.shape[0], -1, 3, self.heads, self.head_width
        )
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind(0)
        if query.is_cpu and query.dtype == torch.bfloat16 and mask is None and not _HAS_AMX:
            attended = ((query * self.head_width**-0.5) @ key.transpose(2, 3)).softmax(-1) @ value
        else:
            attended = attend(query, key, value, mask)
        tokens = tokens.addcmul(self.scale1, self.proj(attended.transpose(1, 2).flatten(2)))
        tokens = tokens.addcmul(self.scale2, self.fc2(F.gelu(self.fc1(self.norm2(tokens)))))
        return tokens, query, key


class DinoV2(Backbone):
    """The last layer's normalised patch tokens, as the features "tokens".

    The features "mixed_layers" add two middle layers to it, which keep more of texture and edges.

    Args:
        width, depth, heads, mlp_ratio: the transformer's sizes.
        patch: a patch's side in pixels, and so the features' stride.
        grid: the side, in patches, of the images that it was pretrained on.
        registers: the number of register tokens.
    """

    def __init__(
        self,
        *,
        width: int,
        depth: int,
        heads: int,
        mlp_ratio: int = 4,
        patch: int = 14,
        grid: int = 37,
        registers: int = 0,
    ) -> None:
        super().__init__()
        self.patch, self.grid, self.leading_tokens = patch, grid, 1 + registers
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, 1 + grid**2, width))
        self.registers = nn.Parameter(torch.zeros(1, registers, width)) if registers else None
        self.blocks = nn.ModuleList(_Block(width, heads, mlp_ratio) for _ in range(depth))
        self.norm = nn.LayerNorm(width, 1e-6)
        # The lowest third of the layers says little about which patches form an object.
        self._affinity_layers = 2 * depth // 3
        self.affinity_heads = self._affinity_layers * heads
        self._mixed_depths = {math.ceil(share * depth) for share in _MIXED_DEPTHS}
        self._out_features = ["tokens", MIXED_LAYERS]
        self._out_feature_channels = dict.fromkeys(self._out_features, width)
        self._out_feature_strides = dict.fromkeys(self._out_features, patch)

    @property
    def size_divisibility(self) -> int:
        return self.patch

    def _positions_for(self, rows: int, columns: int) -> Tensor:
        """(rows * columns, C): the position embeddings, resized bicubically.

        Resizing an identity gives the filter as a matrix. ONNX Runtime applies that many times
        faster than it resizes hundreds of channels.
        """
        identity = torch.eye(self.grid, device=self.positions.device)[None, None]
        # The models with registers were trained with antialiasing here, and the others without.
        resize = partial(F.interpolate, mode="bicubic", antialias=self.registers is not None)
        down, across = (resize(identity, (x, self.grid))[0, 0] for x in (rows, columns))
        by_row = down @ self.positions[0, 1:].float().reshape(self.grid, -1)
        return (across @ by_row.reshape(rows, self.grid, -1)).flatten(0, 1)

    def _tokenize(self, images: Tensor) -> Tensor:
        """(N, leading tokens + patches, C) for (N, 3, H, W) images."""
        patches = self.patches(images)
        positions = self._positions_for(patches.shape[2], patches.shape[3])
        leading = self.class_token + self.positions[:, :1]
        if self.registers is not None:
            leading = torch.cat([leading, self.registers], dim=1)
        tokens = patches.flatten(2).transpose(1, 2) + positions.to(patches.dtype)
        return torch.cat([leading.expand(images.shape[0], -1, -1), tokens], dim=1)

    def _as_map(self, tokens: Tensor, height: int, width: int) -> Tensor:
        """(N, C, rows, columns) from a block's tokens, for an image of that many pixels."""
        patches = self.norm(tokens[:, self.leading_tokens :]).transpose(1, 2)
        return patches.reshape(*patches.shape[:2], height // self.patch, width // self.patch)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        tokens, maps = self._tokenize(images), []
        for depth, block in enumerate(self.blocks, 1):
            tokens = block(tokens, None)[0]
            if depth in self._mixed_depths:
                maps.append(self._as_map(tokens, images.shape[2], images.shape[3]))
        # The root keeps the sum about as large as one layer's tokens.
        return {"tokens": maps[-1], MIXED_LAYERS: sum(maps[1:], maps[0]) / math.sqrt(len(maps))}

    def forward_with_affinity(self, images: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """One pass over images of any sizes, (3, H, W) each.

        Returns:
            For each image its (C, rows, columns) features, and (patches, `affinity_heads`, D) the
            sums of query and key, whose likeness tells which patches form one object.
        """
        sequences = [self._tokenize(image[None])[0] for image in images]
        lengths = [len(sequence) for sequence in sequences]
        tokens, mask = pad_sequence(sequences, batch_first=True), None
        if len(set(lengths)) > 1:
            is_token = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
            mask = is_token[:, None, None].to(tokens.device)
        sums = []
        for depth, block in enumerate(self.blocks):
            tokens, query, key = block(tokens, mask)
            if depth >= len(self.blocks) - self._affinity_layers:
                sums.append(query + key)
        by_patch = torch.cat(sums or [query[:, :0]], dim=1).transpose(1, 2)
        return [
            (
                self._as_map(tokens[row : row + 1, :length], image.shape[1], image.shape[2])[0],
                by_patch[row, self.leading_tokens : length],
            )
            for row, (image, length) in enumerate(zip(images, lengths, strict=True))
        ]


_HUB_NAMES = {
    "embeddings.patch_embeddings.projection": "patches",
    "embeddings.cls_token": "class_token",
    "embeddings.position_embeddings": "positions",
    "embeddings.register_tokens": "registers",
    "encoder.layer": "blocks",
    "attention.output.dense": "proj",
    "layer_scale1.lambda1": "scale1",
    "layer_scale2.lambda1": "scale2",
    "mlp.": "",
    "layernorm": "norm",
}


def from_hub_names(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights of `transformers`' DINOv2 models under the names of `DinoV2`."""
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
