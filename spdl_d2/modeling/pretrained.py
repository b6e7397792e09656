"""The class-agnostic weights that come with the package. docs/objects.md says what they saw."""

from functools import cache
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file

from .edges import EdgeRefiner
from .objectness import ObjectPrior

FOLDER = Path(__file__).parent / "shipped"
PRIOR_FILE, REFINER_FILE = "object_prior.safetensors", "edge_refiner.safetensors"
CHOOSER_FILE = "chooser.json"
_CHANNELS = 384  # DINOv2-small's.


@cache
def _backbone_of(name: str) -> str:
    """The digest of the backbone on whose features these weights were trained."""
    with safe_open(FOLDER / name, "pt") as file:
        return file.metadata()["backbone"]


def load_prior(backbone_digest: str) -> ObjectPrior | None:
    """None for another backbone than its own."""
    if backbone_digest != _backbone_of(PRIOR_FILE):
        return None
    prior = ObjectPrior(_CHANNELS)
    prior.load_state_dict(load_file(FOLDER / PRIOR_FILE))
    return prior.requires_grad_(False).eval()


def load_refiner(in_channels: int, backbone_digest: str) -> EdgeRefiner:
    """With another backbone than its own, it goes by the pixels and the patches' likeness alone."""
    refiner, weights = EdgeRefiner(in_channels), load_file(FOLDER / REFINER_FILE)
    if backbone_digest != _backbone_of(REFINER_FILE):
        weights["project.weight"] = refiner.project.weight
    refiner.load_state_dict(weights)
    return refiner.requires_grad_(False).eval()
