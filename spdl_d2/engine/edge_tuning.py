"""Tuning the edge refiner on given boxes, so that it puts edges where their author does."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..data.source import ImageSource
from ..methods.scorer import Scorer
from ..modeling.edges import edge_loss, jitter_boxes
from ..modeling.two_stage.model import SpdlTwoStage
from ..structures.records import ImageRecord
from ..utils.passes import on_main_rank
from ..utils.threads import progress

_MOST_IMAGES = 200  # They are held in memory, with their features.
_MOST_IMAGE_PATCHES = 200 * 600
_IMAGES_A_STEP, _BOXES_AN_IMAGE = 6, 4
_FEWEST_STEPS, _STEPS_A_BOX = 20, 1.0
_JITTER = 0.16
_LEARNING_RATE = 0.002
Example = tuple[Tensor, Tensor, Tensor]  # Pixels, features, and xyxy boxes in fractions.


def _examples(
    model: SpdlTwoStage, source: ImageSource, records: Sequence[ImageRecord], random_seed: int
) -> list[Example]:
    boxed = [(x, x.verified.sure()) for x in records if x.verified and len(x.verified.sure())]
    count = min(_MOST_IMAGES, _MOST_IMAGE_PATCHES // max(model.resize.patches, 1))
    examples = []
    for index in np.random.default_rng(random_seed).permutation(len(boxed))[:count]:
        record, given = boxed[index]
        pixels, features = model.edge_inputs(Scorer.load(model, source, [record]).batch)
        boxes = torch.tensor(given.boxes / record.scale, device=model.device)
        examples.append((pixels, features.half(), boxes))
    return examples


def tune_edges(
    model: SpdlTwoStage,
    source: ImageSource,
    records: Sequence[ImageRecord],
    most_steps: int,
    random_seed: int,
) -> None:
    """Train `model.edges` to restore the given boxes of `records` from jittered copies."""
    refiner = model.edges
    if refiner is None or not most_steps or not any(record.verified for record in records):
        return

    def loss(examples: Sequence[Example]) -> Tensor:
        parts = []
        for index in torch.randint(len(examples), (_IMAGES_A_STEP,)):
            pixels, features, boxes = examples[index]
            wanted = boxes[torch.randint(len(boxes), (_BOXES_AN_IMAGE,))]
            rough = jitter_boxes(wanted, _JITTER)
            parts.append((*refiner.windows(pixels, features, rough), rough, wanted))
        colours, tokens, rough, wanted = map(torch.cat, zip(*parts, strict=True))
        return edge_loss(refiner.logits(colours, tokens), rough, wanted, None)

    def tuned_state() -> dict[str, Tensor]:
        examples = _examples(model, source, records, random_seed)
        count = sum(len(boxes) for _, _, boxes in examples)
        steps = min(round(_FEWEST_STEPS + _STEPS_A_BOX * count), most_steps) if count else 0
        torch.manual_seed(random_seed)
        optimizer = torch.optim.AdamW(refiner.requires_grad_().parameters(), weight_decay=0)
        for step in progress(range(steps), "Tuning edges", steps):
            rate = min((step + 1) / _FEWEST_STEPS, 1) * (1 - step / steps)
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * rate
            loss(examples).backward()
            optimizer.step()
            optimizer.zero_grad()
        return {key: x.cpu() for key, x in refiner.requires_grad_(False).state_dict().items()}

    refiner.load_state_dict(on_main_rank(tuned_state))
