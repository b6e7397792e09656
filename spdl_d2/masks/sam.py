"""SAM 2 through `transformers`: an image and prompts in, candidate masks out."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from torch import Tensor
from torch.nn import functional as F

from ..errors import SpdlError

DEFAULT_WEIGHTS = "facebook/sam2.1-hiera-tiny"
_DEFAULT_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
_FILES = ("config.json", "model.safetensors")
# SAM was trained at 1,024 pixels. Half of that costs under a quarter of the time.
DEFAULT_INPUT_SIZE = 512
_FEATURE_STRIDES = (4, 8, 16)
_PIXEL_MEAN, _PIXEL_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_PROMPTS_AT_ONCE = 8  # Each prompt holds its own copy of the image's features.


class Masks(NamedTuple):
    """SAM's K answers to each of N prompts. The first is meant for an unambiguous prompt."""

    logits: np.ndarray  # (N, K, S, S) over the whole image, positive inside the mask.
    quality: np.ndarray  # (N, K), SAM's own estimate of each mask's IoU with the object.


def find_weights(source: str) -> Path:
    """The folder of a SAM 2 model, given as a folder or a model hub name."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        revision = _DEFAULT_REVISION if source == DEFAULT_WEIGHTS else None
        options: dict[str, Any] = {"revision": revision, "allow_patterns": list(_FILES)}
        try:  # The hub is asked only once, so that later runs work offline.
            folder = Path(snapshot_download(source, local_files_only=True, **options))
        except LocalEntryNotFoundError:
            folder = Path(snapshot_download(source, **options))
        if not all((folder / name).is_file() for name in _FILES):  # An interrupted download.
            snapshot_download(source, **options)
    return folder


def _load_model(source: str, input_size: int) -> Any:
    try:
        from transformers import Sam2Config, Sam2Model
    except ImportError as error:
        raise SpdlError(
            "Masks need transformers 4.56 or later: pip install 'transformers>=4.56'."
        ) from error
    try:
        folder = find_weights(source)
        # The published file describes the video model, of which these are the parts for images.
        stored, _ = Sam2Config.get_config_dict(folder)
        parts = ("vision_config", "prompt_encoder_config", "mask_decoder_config")
        config = Sam2Config(**{part: stored[part] for part in parts})
        config.prompt_encoder_config.image_size = input_size
        config.vision_config.backbone_config.image_size = [input_size] * 2
        config.vision_config.backbone_feature_sizes = [
            [input_size // stride] * 2 for stride in _FEATURE_STRIDES
        ]
        model, report = Sam2Model.from_pretrained(
            folder, config=config, use_safetensors=True, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"they lack {min(report['missing_keys'])}.")
    except Exception as error:  # The hub, transformers and safetensors share no base class.
        reason = (str(error).strip() or repr(error)).splitlines()[0]
        raise SpdlError(
            f"Cannot load the SAM 2 weights '{source}': {reason}\nCheck the name and the network, "
            f"or set SPDL.MASKS.WEIGHTS to a folder that holds {' and '.join(_FILES)}."
        ) from error
    return model


class Sam:
    """Prompts and masks are in fractions of the image, whatever its size and shape.

    Args:
        weights: a model hub name or a folder.
        device: where to compute.
        dtype: the number format of the image encoder and the mask decoder. Prompts are always
            encoded in float32, as bfloat16 cannot tell neighbouring pixels apart.
        input_size: the side of the square to which images are resized.
    """

    def __init__(
        self,
        weights: str,
        device: torch.device | str,
        dtype: torch.dtype,
        input_size: int = DEFAULT_INPUT_SIZE,
    ) -> None:
        self.input_size, self._device, self._dtype = input_size, device, dtype
        self._model = _load_model(weights, input_size).eval().requires_grad_(False).to(device)
        self._model.vision_encoder.to(dtype)
        self._model.mask_decoder.to(dtype)
        self._positions = self._fast(self._model.get_image_wide_positional_embeddings())

    def _fast(self, features: Tensor) -> Tensor:
        """Channels last throughout: mixing the two layouts doubles the decoder's time on a CPU."""
        return features.to(self._dtype).contiguous(memory_format=torch.channels_last)

    def embed(self, rgb: np.ndarray) -> list[Tensor]:
        """The features, finest first, of an (H, W, 3) uint8 image. This is the costly step."""
        pixels = torch.tensor(rgb).permute(2, 0, 1)[None]
        pixels = F.interpolate(pixels, (self.input_size,) * 2, mode="bilinear", antialias=True)
        mean, std = torch.tensor([_PIXEL_MEAN, _PIXEL_STD])[:, :, None, None]
        pixels = ((pixels - mean) / std).to(self._device, self._dtype)
        return [self._fast(features) for features in self._model.get_image_embeddings(pixels)]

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
        *fine, coarse = features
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
