"""The object prior's boxes: as it is shipped, and tuned on the boxes that a person gave."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor

from ...config_files import load_config
from ...modeling.backbones.dinov2 import MIXED_LAYERS
from ...modeling.meta_arch import SpdlDetector
from ...modeling.objectness import BoxedMap, ObjectPrior
from ...modeling.pretrained import load_prior
from ...modeling.schedule import build_optimizer, learning_rate_factor
from ...modeling.weights import weights_digest
from ...structures.boxes import NO_BOXES, ScoredBoxes, nms_xyxy, vote_xyxy
from ...structures.records import ImageRecord
from ...utils.passes import on_main_rank
from ...utils.threads import progress
from .base import ANY_CLASS, Context, Offer, Source

_DISTINCT_IOU, _VOTE_IOU = 0.5, 0.7
_LEAST_OBJECTNESS = 0.1
_PATCHES_AN_OBJECT = 10  # An image keeps one object for so many of its patches, at most.
_TUNING_STEPS = 80
_BOXED_A_STEP, _NEGATIVES_A_STEP = 6, 2


def shipped_prior(cfg: CfgNode, model: SpdlDetector) -> ObjectPrior | None:
    """None if the recipe does without it, or has other features than those it learnt on."""
    if cfg.SPDL.OBJECTS.PRIOR and MIXED_LAYERS in model.strides:
        return load_prior(model.pretrained_digest)
    return None


class Prior(Source):
    name = "prior"

    def __init__(self, context: Context, network: ObjectPrior) -> None:
        self._context, self._network = context, network.to(context.model.device)
        self._memo = context.memo(self.name, weights_digest(network))

    def _find(self, record: ImageRecord) -> ScoredBoxes:
        features = self._context.details(record)
        with self._context.model.autocast():
            boxes, scores = (x.float().cpu().numpy() for x in self._network(features))
        most = max(features[0].numel() // _PATCHES_AN_OBJECT, 1)
        kept = nms_xyxy(boxes, scores, _DISTINCT_IOU)[:most]
        kept = kept[scores[kept] >= min(_LEAST_OBJECTNESS, scores.max())]
        voted = vote_xyxy(boxes[kept], boxes, scores**2, _VOTE_IOU) * record.scale
        return ScoredBoxes(voted, np.full(len(kept), ANY_CLASS), scores[kept])

    def offer(self, record: ImageRecord, earlier: ScoredBoxes = NO_BOXES) -> Offer:
        """One box at least, best first."""
        return Offer(self._memo(record.digest, lambda: self._find(record)))


class TunedPrior(Prior):
    """It has learnt what the person takes for an object, and speaks for the boxed classes."""

    name = "tuned_prior"

    def __init__(
        self, context: Context, network: ObjectPrior, records: Sequence[ImageRecord]
    ) -> None:
        network = deepcopy(network).to(context.model.device)
        network.load_state_dict(on_main_rank(lambda: _tune(context, network, records)))
        super().__init__(context, network.requires_grad_(False).eval())
        self._classes = {x for record in records if record.verified for x in record.tags}

    def offer(self, record: ImageRecord, earlier: ScoredBoxes = NO_BOXES) -> Offer:
        # In a negative, its boxes show the namer what to rule out.
        tags = self._classes.intersection(record.tags) if record.tags else {ANY_CLASS}
        found = super().offer(record).boxes if tags else NO_BOXES
        return Offer(
            ScoredBoxes.join(ScoredBoxes(found.boxes, [x] * len(found), found.scores) for x in tags)
        )


def _tune(
    context: Context, network: ObjectPrior, records: Sequence[ImageRecord]
) -> dict[str, Tensor]:
    boxed = [x for x in records if x.verified]
    negatives = [x for x in records if x.is_negative]
    random, recipe = context.random(), load_config("default")
    torch.manual_seed(int(random.integers(2**31)))
    optimizer = build_optimizer(recipe, network.requires_grad_().train())

    def draw(pool: Sequence[ImageRecord], count: int) -> list[BoxedMap]:
        examples = []
        for index in random.integers(len(pool), size=count) if pool else ():
            record = pool[index]
            given = (record.verified or NO_BOXES).scaled(1 / record.scale)
            boxes, ignore = torch.tensor(given.boxes), torch.tensor(given.ignore)
            examples.append(BoxedMap(context.details(record), boxes, ignore))
        return examples

    for step in progress(range(_TUNING_STEPS), "Tuning the prior", _TUNING_STEPS):
        factor = learning_rate_factor(recipe.SPDL.SOLVER, 1, step, _TUNING_STEPS)
        for group in optimizer.param_groups:
            group["lr"] = recipe.SOLVER.BASE_LR * factor
        batch = draw(boxed, _BOXED_A_STEP) + draw(negatives, _NEGATIVES_A_STEP)
        with context.model.autocast():
            loss = network.loss(batch, context.model.dtype)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return {name: x.cpu() for name, x in network.state_dict().items()}
