"""Finding a pretrained model's files: on the Hugging Face hub, in a folder, or at torchvision."""

from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models import get_model_weights

from ...errors import SpdlError
from ...utils.files import read_json
from ..weights import load_tensors

_WEIGHTS_FILE = "model.safetensors"
_TORCHVISION = "torchvision://"
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".pkl", ".ckpt")
# Every backbone that the docs or the configs name, so that no upload changes a result.
_PINNED = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


def _is_local(source: str) -> bool:
    """Whether `source` is meant as a path. A hub name is NAME or OWNER/NAME, and nothing else."""
    path = Path(source).expanduser()
    looks_like_path = source.startswith((".", "/", "~")) or "\\" in source or len(path.parts) > 2
    return path.exists() or looks_like_path or path.suffix in _FILE_SUFFIXES


def _find_file(source: str, revision: str, name: str) -> Path:
    if _is_local(source):
        path = Path(source).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"there is no file or folder {path.absolute()}")
        return path / name if path.is_dir() else path
    # The hub is asked only once, so that later runs work offline and keep their weights.
    wanted = revision or _PINNED.get(source)
    cached = try_to_load_from_cache(source, name, revision=wanted)
    return Path(
        cached if isinstance(cached, str) else hf_hub_download(source, name, revision=wanted)
    )


def read_model_config(source: str, revision: str, name: str) -> dict[str, Any]:
    """The JSON file `name` that comes with the weights; empty if they come without one."""
    if Path(source).expanduser().is_file():
        return {}
    try:
        path = _find_file(source, revision, name)
    except Exception:  # If the model itself is missing, reading its weights says so.
        return {}
    return read_json(path) if path.is_file() else {}


def read_pretrained(source: str, revision: str = "") -> dict[str, Tensor]:
    """Weights from a file, a folder, `torchvision://NAME`, or a hub name and its `revision`."""
    try:
        if source.startswith(_TORCHVISION):
            weights = get_model_weights(source.removeprefix(_TORCHVISION))["IMAGENET1K_V1"]
            return weights.get_state_dict(weights_only=True)
        path = _find_file(source, revision, _WEIGHTS_FILE)
        return dict(load_file(path) if path.suffix == ".safetensors" else load_tensors(path))
    except Exception as error:  # The hub, torchvision and safetensors share no base class.
        cause = str(error).strip().partition("\n")[0]
        if _is_local(source):
            remedy = f"SPDL.BACKBONE.WEIGHTS must be a file, or a folder with {_WEIGHTS_FILE}."
        else:
            remedy = (
                f"There is no path {Path(source).absolute()} either. Check the name, "
                "SPDL.BACKBONE.REVISION and the network."
            )
        raise SpdlError(f"Cannot load the weights '{source}': {cause}\n{remedy}") from error
