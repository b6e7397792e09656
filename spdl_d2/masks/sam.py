"""SAM 2 through `transformers`: an image and prompts in, candidate masks out."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor
from torch.nn import functional as F

from ..errors import SpdlError
from ..modeling.precision import compute_dtype

_PINNED_NAME = "facebook/sam2.1-hiera-tiny"
_PINNED_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
_FILES = ("config.json", "model.safetensors")
_FEATURE_STRIDES = (4, 8, 16)
_PIXEL_MEAN, _PIXEL_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_PROMPTS_AT_ONCE = 8  # Each prompt holds its own copy of the image's features.


class Masks(NamedTuple):
    """SAM's K answers to each of N prompts. The first is meant for an unambiguous prompt."""

    logits: np.ndarray  # (N, K, S, S) over the whole image, positive inside the mask.
    quality: np.ndarray  # (N, K), SAM's own estimate of each mask's IoU with the object.


def _download(name: str) -> Path:
    """The hub is asked only once, so that later runs work offline and keep their weights."""
    revision = _PINNED_REVISION if name == _PINNED_NAME else None
    for file in _FILES:
        cached = try_to_load_from_cache(name, file, revision=revision)
        path = cached if isinstance(cached, str) else hf_hub_download(name, file, revision=revision)
    return Path(path).parent


def _unusable(source: str, error: Exception) -> SpdlError:
    reason = (str(error).strip() or repr(error)).splitlines()[0]
    return SpdlError(
        f"Cannot load the SAM 2 weights '{source}': {reason}\nCheck the name and the network, "
        f"or set SPDL.MASKS.WEIGHTS to a folder that holds {' and '.join(_FILES)}."
    )


def find_weights(source: str) -> Path:
    """The file of a SAM 2 model's weights, given its folder or its name on the model hub."""
    try:
        folder = Path(source).expanduser()
        folder = folder if folder.is_dir() else _download(source)
        for file in _FILES:
            (folder / file).stat()
    except Exception as error:  # The hub's errors share no base class.
        raise _unusable(source, error) from error
    return folder / _FILES[-1]


def _decoder_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """(N, L, heads, D), for (N, heads, L, D) inputs. On a CPU, torch's own is four times as slow
    where the image's many cells attend to a prompt's few tokens."""
    if query.is_cpu and key.shape[2] < query.shape[2]:
        attended = ((key * scaling) @ query.mT).softmax(2).mT @ value
    else:
        attended = F.scaled_dot_product_attention(query, key, value, scale=scaling)
    return attended.transpose(1, 2), None


def _load_model(source: str, input_size: int) -> Any:
    try:
        from transformers import AttentionInterface, Sam2Config, Sam2Model
        from transformers.utils.versions import require_version

        require_version("transformers>=4.57.1")  # 4.56 loads, but gives wrong masks for boxes.
    except ImportError as error:
        raise SpdlError(
            "Masks need transformers 4.57.1 or later: pip install 'transformers>=4.57.1'."
        ) from error
    folder = find_weights(source).parent
    try:
        # The published file describes the video model, of which these are the parts for images.
        stored, _ = Sam2Config.get_config_dict(folder)
        parts = ("vision_config", "prompt_encoder_config", "mask_decoder_config")
        config: Any = Sam2Config(**{part: stored[part] for part in parts})
        config.prompt_encoder_config.image_size = input_size
        config.vision_config.backbone_config.image_size = [input_size] * 2
        config.vision_config.backbone_feature_sizes = [
            [input_size // stride] * 2 for stride in _FEATURE_STRIDES
        ]
        loaded: Any = Sam2Model.from_pretrained(
            folder, config=config, use_safetensors=True, output_loading_info=True
        )
        model, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"they lack {min(report['missing_keys'])}.")
    except Exception as error:  # Nor do those of transformers and safetensors.
        raise _unusable(source, error) from error
    AttentionInterface.register("spdl_sam_decoder", _decoder_attention)
    model.config.mask_decoder_config._attn_implementation = "spdl_sam_decoder"
    return model


class Sam:
    """Prompts and masks are in fractions of the image, whatever its size and shape.

    Args:
        weights: a model hub name or a folder.
        device: where to compute.
        dtype: the number format of the image encoder and the mask decoder. Prompts are always
            encoded in float32, as bfloat16 cannot tell neighbouring pixels apart.
        input_size: the side of the square to which images are resized. SAM was trained at 1,024.
    """

    def __init__(
        self,
        weights: str,
        device: torch.device | str,
        dtype: torch.dtype,
        input_size: int,
    ) -> None:
        self.input_size, self._device, self._dtype = input_size, device, dtype
        self._model = _load_model(weights, input_size).eval().requires_grad_(False).to(device)
        self._model.vision_encoder.to(dtype)
        self._model.mask_decoder.to(dtype)
        # The position embedding leaves the first blocks' input in a layout that each would copy.
        self._model.to(memory_format=torch.channels_last)
        self._model.vision_encoder.backbone.blocks[0].register_forward_pre_hook(
            lambda _, inputs: (inputs[0].contiguous(),)
        )
        self._positions = self._fast(self._model.get_image_wide_positional_embeddings())

    @classmethod
    def from_config(cls, cfg: CfgNode, device: torch.device | str) -> "Sam":
        dtype = compute_dtype(cfg.SPDL.PRECISION, str(device))
        return cls(cfg.SPDL.MASKS.WEIGHTS, device, dtype, cfg.SPDL.MASKS.INPUT_SIZE)

    def _fast(self, features: Tensor) -> Tensor:
        """Channels last throughout: mixing the two layouts doubles the decoder's time on a CPU."""
        return features.to(self._device, self._dtype).contiguous(memory_format=torch.channels_last)

    def embed(self, rgb: np.ndarray) -> list[Tensor]:
        """The features, finest first, of an (H, W, 3) uint8 image. This is the costly step."""
        pixels = torch.tensor(rgb).permute(2, 0, 1)[None]
        pixels = F.interpolate(pixels, (self.input_size,) * 2, mode="bilinear", antialias=True)
        mean, std = torch.tensor([_PIXEL_MEAN, _PIXEL_STD])[:, :, None, None]
        pixels = ((pixels - mean) / std).to(self._device, self._dtype)
        return self._model.get_image_embeddings(pixels)

    def from_boxes(self, features: list[Tensor], boxes: np.ndarray) -> Masks:
        """Masks of the object in each of (N, 4) xyxy boxes."""
        corners = self._in_pixels(boxes)[None]
        return self._decode(features, *self._model.prompt_encoder(None, None, corners, None))

    def from_points(self, features: list[Tensor], points: np.ndarray) -> Masks:
        """Masks of what lies under each of (N, 2) xy points: a part, an object or a group."""
        places = self._in_pixels(points)[None, :, None]
        on_object = torch.ones(places.shape[:3], dtype=torch.int64, device=self._device)
        return self._decode(features, *self._model.prompt_encoder(places, on_object, None, None))

    def _in_pixels(self, fractions: np.ndarray) -> Tensor:
        """The prompt encoder takes pixel numbers, and adds the half itself."""
        pixels = fractions * self.input_size - 0.5
        return torch.tensor(pixels, dtype=torch.float32, device=self._device)

    def _decode(self, features: list[Tensor], prompts: Tensor, no_mask_prompt: Tensor) -> Masks:
        *fine, coarse = map(self._fast, features)
        coarse = self._fast(coarse + no_mask_prompt)
        answers = [
            self._decode_batch(fine, coarse, batch)
            for batch in prompts.to(self._dtype).split(_PROMPTS_AT_ONCE, dim=1)
        ]
        return Masks(
            *(torch.cat(part).float().cpu().numpy() for part in zip(*answers, strict=True))
        )

    def _decode_batch(
        self, fine: list[Tensor], coarse: Tensor, prompts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mask decoder's steps. Its own `forward` returns either the first mask or the others,
        and copies the features into a slow layout for each prompt.
        """
        decoder, count = self._model.mask_decoder, prompts.shape[1]
        embeddings = decoder.obj_score_token, decoder.iou_token, decoder.mask_tokens
        outputs = torch.cat([embedding.weight for embedding in embeddings])
        tokens, image = decoder.transformer(
            point_embeddings=torch.cat([outputs.expand(1, count, -1, -1), prompts], dim=2),
            image_embeddings=coarse.expand(count, -1, -1, -1),
            image_positional_embeddings=self._positions.expand(count, -1, -1, -1),
            attention_similarity=None,
        )
        iou_tokens, mask_tokens = tokens[0, :, 1], tokens[0, :, 2 : len(outputs)]
        image = image.reshape(count, *coarse.shape[2:], -1).permute(0, 3, 1, 2)
        image = F.gelu(decoder.upscale_layer_norm(decoder.upscale_conv1(image) + fine[1]))
        image = F.gelu(decoder.upscale_conv2(image) + fine[0])
        filters = [
            mlp(mask_tokens[:, k]) for k, mlp in enumerate(decoder.output_hypernetworks_mlps)
        ]
        logits = (torch.stack(filters, dim=1) @ image.flatten(2)).unflatten(2, image.shape[2:])
        return logits, decoder.iou_prediction_head(iou_tokens)
