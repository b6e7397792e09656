"""SigLIP through `transformers`: images and texts as unit vectors of one space."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download, try_to_load_from_cache
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ..errors import SpdlError
from ..modeling.precision import compute_dtype
from ..readers.images import find_white_level, read_image
from ..structures.records import ImageRecord
from ..utils.cache import Arrays, Cache
from ..utils.files import file_digest, value_digest
from ..utils.passes import map_network

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_PINNED_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
_FILES = ["*.json", "*.safetensors", "*.model"]
_NEEDED_FILES = (
    *("config.json", "model.safetensors", "preprocessor_config.json"),
    *("spiece.model", "tokenizer_config.json"),
)
_LEAST_SIDE = 512  # Down to which a large JPEG is decoded.


def _find_folder(source: str) -> Path:
    """A model is fetched only once, so that later runs work offline."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    if source.startswith((".", "/", "~")):
        raise FileNotFoundError("there is no such folder.")
    revision = _PINNED_REVISION if source == DEFAULT_MODEL else None
    cached = [try_to_load_from_cache(source, x, revision=revision) for x in _NEEDED_FILES]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    return Path(snapshot_download(source, revision=revision, allow_patterns=_FILES))


@contextmanager
def _loading(source: str) -> Iterator[None]:
    """Without the remarks that `transformers` makes on the published files."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    try:
        logging.set_verbosity_error()
        yield
    except Exception as error:  # The hub, transformers and safetensors share no base class.
        reason = (str(error).strip() or repr(error)).splitlines()[0]
        raise SpdlError(
            f"Cannot load the model '{source}' that tags from names: {reason}\nCheck the name and "
            "the network, or give --tag-model the folder of a SigLIP model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def _as_stored(pooled: Tensor) -> Arrays:
    return {"vector": F.normalize(pooled[0].float(), dim=0).cpu().numpy()}


class Encoder:
    """
    Args:
        source: a SigLIP model's name on the Hugging Face hub, or its folder. None is the default.
        cache: for the vectors.

    Attributes:
        scale: what turns the product of two vectors into log odds, but for a constant.
    """

    def __init__(self, source: str | os.PathLike[str] | None, device: str, cache: Cache) -> None:
        self.source = source = os.fspath(source or DEFAULT_MODEL)
        self._device, self._dtype = torch.device(device), compute_dtype("auto", device)
        with _loading(source):
            from transformers import AutoConfig, AutoImageProcessor, AutoTokenizer, SiglipModel

            folder = _find_folder(source)
            if (kind := AutoConfig.from_pretrained(folder).model_type) != "siglip":
                raise ValueError(f"it is a model of the kind '{kind}'.")
            loaded: Any = SiglipModel.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True
            )
            model, report = loaded
            if report["missing_keys"]:
                raise ValueError(f"its weights lack {min(report['missing_keys'])}.")
            self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            self._processor = AutoImageProcessor.from_pretrained(folder)
        self.scale = model.logit_scale.exp().item()
        self._model = model.to(self._device, self._dtype).eval()
        files = sorted(path for pattern in _FILES for path in folder.glob(pattern))
        self._stored = cache.namespace("names", list(map(file_digest, files)))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """(N, D)."""
        # It reads the last of a fixed number of tokens, so every text is padded to that.
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            [x.lower() for x in texts], padding="max_length", max_length=length, truncation=True
        )["input_ids"]

        def encode(ids: list[int]) -> np.ndarray:
            def compute() -> Arrays:
                batch = torch.tensor([ids], device=self._device)
                return _as_stored(self._model.text_model(batch).pooler_output)

            return self._stored.fetch(value_digest(ids), compute)["vector"]

        return np.stack(list(map_network(encode, tokens, "Reading names", self._device)))

    def images(self, records: Sequence[ImageRecord], white_level: float = 0) -> np.ndarray:
        """(N, D). By default the white level is found as training finds it."""
        white_level = white_level or find_white_level([x.file_name for x in records])

        def encode(record: ImageRecord) -> np.ndarray:
            def compute() -> Arrays:
                image = Image.fromarray(read_image(record.file_name, _LEAST_SIDE, white_level))
                pixels = self._processor(images=[image], return_tensors="pt")["pixel_values"]
                pixels = pixels.to(self._device, self._dtype)
                return _as_stored(self._model.vision_model(pixels).pooler_output)

            return self._stored.fetch(value_digest([record.digest, white_level]), compute)["vector"]

        return np.stack(list(map_network(encode, records, "Tagging", self._device)))
