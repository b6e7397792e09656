"""Fitting the edge refiner to a set: tuning it on given boxes, and trying it on the seed boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..data.source import ImageSource
from ..methods.scorer import Scorer, map_scorers
from ..modeling.edges import edge_loss, jitter_boxes
from ..modeling.meta_arch import SpdlDetector
from ..structures.boxes import ScoredBoxes, area_xyxy
from ..structures.records import ImageRecord
from ..utils.passes import on_main_rank
from ..utils.spool import Spool
from ..utils.threads import progress

_MOST_IMAGES = 200  # They are held in memory, with their features.
_MOST_IMAGE_PATCHES = 200 * 600
_IMAGES_A_STEP, _BOXES_AN_IMAGE = 6, 4
_FEWEST_STEPS, _STEPS_A_BOX = 20, 1.0
_JITTER = 0.16
_LEARNING_RATE = 0.002
# The share of the sides that may move outwards by more than a patch. Features spread beyond their
# object, so a box that was made from them is seldom so much too small.
_MOST_STRAYS = 1 / 6
Example = tuple[Tensor, Tensor, Tensor]  # Pixels, features, and xyxy boxes in fractions.


def _examples(
    model: SpdlDetector, source: ImageSource, records: Sequence[ImageRecord], random_seed: int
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
    model: SpdlDetector,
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


def refine_seeds(
    model: SpdlDetector,
    source: ImageSource,
    records: Sequence[ImageRecord],
    seeds: Sequence[ScoredBoxes],
) -> Sequence[ScoredBoxes]:
    """The seeds with their sure boxes on the pixels' edges.

    Where objects have no clear edges, the refiner takes those of what lies around them. There a
    side only moves inwards, and the refiner is switched off for the rest of the run.
    """

    def visit(indices: list[int], scorer: Scorer) -> list[ScoredBoxes]:
        found = [seeds[index] for index in indices]
        return scorer.refine_boxes(found, [~(x.candidate | x.ignore) for x in found])

    def strays(rough: ScoredBoxes, moved: ScoredBoxes, record: ImageRecord) -> np.ndarray:
        outwards = (moved.boxes - rough.boxes)[~(rough.candidate | rough.ignore)] * [-1, -1, 1, 1]
        return outwards > model.resize.unit * record.width / model.input_size(record)[1]

    refined = map_scorers(model, source, records, visit, "Edges")
    is_stray = np.concatenate(list(map(strays, seeds, refined, records)))
    if model.edges and is_stray.sum() > _MOST_STRAYS * is_stray.size:
        model.edges.switch_off()
        return Spool(map(_within, refined, seeds))
    return refined


def _within(found: ScoredBoxes, limits: ScoredBoxes) -> ScoredBoxes:
    """Each box cut to its own limit, or that limit where nothing would be left."""
    cut = found.boxes.clip(np.tile(limits.boxes[:, :2], 2), np.tile(limits.boxes[:, 2:], 2))
    return replace(found, boxes=np.where(area_xyxy(cut)[:, None] > 0, cut, limits.boxes))
