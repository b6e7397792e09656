"""Training the object prior and the edge refiner."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from spdl_d2.config_files import load_config
from spdl_d2.modeling.box_ops import flip_boxes
from spdl_d2.modeling.edges import BINS, EdgeRefiner, edge_loss, jitter_boxes, sample_windows
from spdl_d2.modeling.objectness import BoxedMap, ObjectPrior
from spdl_d2.modeling.schedule import build_optimizer
from spdl_d2.utils.threads import progress

from .prior_examples import Example

_WARMUP_STEPS = 30
_WEIGHT_DECAY = 0.1  # Of the prior, whose other settings are the default recipe's.
_EDGE_RATE, _EDGE_BETAS, _EDGE_DECAY = 0.006, (0.9, 0.98), 0.05
_SCENES_A_STEP, _PHOTOS_A_STEP = 6, 2
# Photos hold many objects that no tag names, and the scenes' backgrounds a few.
_SCENE_BACKGROUND_WEIGHT, _PHOTO_BACKGROUND_WEIGHT = 0.8, 0.15
_EDGE_SCENES_A_STEP, _BOXES_A_SCENE = 16, 2
_EDGE_JITTER = 0.2
_BLIND_ODDS = 0.3  # That the refiner gets no projected features, as with another backbone.


def _optimise(
    network: nn.Module, optimizer: torch.optim.Optimizer, loss: Callable[[], Tensor], steps: int
) -> None:
    def rate(step: int) -> float:
        return min(1, (step + 1) / _WARMUP_STEPS) * math.cos(math.pi / 2 * step / steps) ** 2

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
    network.train()
    for _ in progress(range(steps), type(network).__name__, steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()
    network.eval()


def _draw(examples: Sequence[Example], count: int) -> list[Example]:
    return [examples[index] for index in torch.randint(len(examples), (count,))]


def train_prior(scenes: Sequence[Example], photos: Sequence[Example], steps: int) -> ObjectPrior:
    prior = ObjectPrior(len(scenes[0].features))

    def draw(examples: Sequence[Example], count: int, weight: float) -> list[BoxedMap]:
        return [BoxedMap(x.features, x.boxes, x.ignore, weight) for x in _draw(examples, count)]

    def loss() -> Tensor:
        batch = draw(scenes, _SCENES_A_STEP, _SCENE_BACKGROUND_WEIGHT)
        return prior.loss(batch + draw(photos, _PHOTOS_A_STEP, _PHOTO_BACKGROUND_WEIGHT))

    cfg = load_config("default", ["MODEL.DEVICE", "cpu", "SOLVER.WEIGHT_DECAY", _WEIGHT_DECAY])
    _optimise(prior, build_optimizer(cfg, prior), loss, steps)
    return prior


def _edge_samples(refiner: EdgeRefiner, scene: Example) -> tuple[Tensor, ...]:
    """Of some of its objects: the refiner's two inputs, rough boxes, exact ones, and masks."""
    assert scene.pixels is not None and scene.owners is not None
    sides = (scene.boxes[:, 2:] - scene.boxes[:, :2]).amin(1)
    chosen = torch.multinomial(sides * ~scene.ignore + 1e-9, _BOXES_A_SCENE, replacement=True)
    wanted = scene.boxes[chosen]
    rough = jitter_boxes(wanted, _EDGE_JITTER)
    pixels = scene.pixels[torch.randperm(3)] if torch.rand(()) < 0.5 else scene.pixels
    colours, tokens = refiner.windows(pixels, scene.features, rough)
    if torch.rand(()) < _BLIND_ODDS:
        tokens = refiner.without_projection(tokens)
    owned = scene.owners == chosen[:, None, None] + 1
    masks = sample_windows(owned, rough, BINS).diagonal().permute(2, 0, 1)
    return colours, tokens, rough, wanted, masks


def train_refiner(scenes: Sequence[Example], steps: int) -> EdgeRefiner:
    scenes = [scene for scene in scenes if not scene.ignore.all()]
    refiner = EdgeRefiner(len(scenes[0].features))
    refiner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss() -> Tensor:
        samples = [_edge_samples(refiner, x) for x in _draw(scenes, _EDGE_SCENES_A_STEP)]
        colours, tokens, rough, wanted, masks = map(torch.cat, zip(*samples, strict=True))
        if torch.rand(()) < 0.5:
            colours, tokens, masks = (x.flip(-1) for x in (colours, tokens, masks))
            rough, wanted = (flip_boxes(x, 1) for x in (rough, wanted))
        return edge_loss(refiner.logits(colours, tokens), rough, wanted, masks)

    optimizer = torch.optim.AdamW(
        refiner.parameters(), _EDGE_RATE, _EDGE_BETAS, weight_decay=_EDGE_DECAY
    )
    _optimise(refiner, optimizer, loss, steps)
    return refiner
