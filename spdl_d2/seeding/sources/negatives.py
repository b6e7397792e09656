"""What no negative has: the patches that are unlike all patches of the images without a tag.

It offers the blobs of such patches, and rules out the rest of the image. So a chip in a bottle's
rim is found, and the bottle is not. The distance is PatchCore's (Roth et al.).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...structures.boxes import NO_BOXES, ScoredBoxes
from ...structures.records import ImageRecord
from ...utils.passes import on_main_rank
from .base import ANY_CLASS, Context, Offer, Source
from .class_maps.blobs import box_blobs

FEWEST_NEGATIVES = 5
_BANK_PATCHES = 20_000
_PATCHES_AT_ONCE = 256
_HELD_OUT = 12  # Negatives at most, and a fifth of them. They show how unusual a usual patch gets:
_USUAL_QUANTILE = 0.95
_FAINT_SHARE = 0.8  # A tag vouches for something, so this share of an image's peak always passes.
# The median patch of a tagged image is about 0.1 from the negatives' in sets of one part or one
# kind of scan, and about 0.2 in photos of changing scenes.
_SAME_SCENE_DISTANCE, _COMPARED_IMAGES = 0.15, 12


class UnlikeNegatives(Source):
    name = "unlike_negatives"

    def __init__(self, context: Context, negatives: Sequence[ImageRecord]) -> None:
        self._context = context
        bank, self._floor = on_main_rank(lambda: self._learn(negatives))
        self._bank = bank.to(context.model.device)

    def _directions(self, record: ImageRecord) -> Tensor:
        """(H, W, C) unit vectors."""
        return F.normalize(self._context.details(record).float(), dim=0).permute(1, 2, 0)

    def _learn(self, negatives: Sequence[ImageRecord]) -> tuple[Tensor, float]:
        """The (B, C) bank of their patches, and the distance that their own patches stay under."""
        random, held = self._context.random(), min(len(negatives) // FEWEST_NEGATIVES, _HELD_OUT)
        each = -(-_BANK_PATCHES // (len(negatives) - held))
        patches = (self._directions(record).flatten(0, 1) for record in negatives[held:])
        bank = torch.cat([x[random.permutation(len(x))[:each]] for x in patches])
        self._bank = bank.to(self._context.model.dtype)
        usual = np.concatenate([self.distances(record).ravel() for record in negatives[:held]])
        return self._bank.cpu(), float(np.quantile(usual, _USUAL_QUANTILE))

    def distances(self, record: ImageRecord) -> np.ndarray:
        """(H, W): each patch's cosine distance to the nearest patch of the negatives."""
        patches = self._directions(record).to(self._bank)
        parts = patches.flatten(0, 1).split(_PATCHES_AT_ONCE)
        cosines = torch.cat([(part @ self._bank.T).amax(1) for part in parts])
        return 1 - cosines.view(patches.shape[:2]).float().cpu().numpy()

    def knows_scenes_of(self, records: Sequence[ImageRecord]) -> bool:
        """Whether the negatives show what lies around the objects. If not, anything may be new."""
        tagged = [x for x in records if x.tags][:_COMPARED_IMAGES]
        usual = np.median([np.median(self.distances(x)) for x in tagged])
        return bool(usual < _SAME_SCENE_DISTANCE)

    def offer(self, record: ImageRecord, earlier: ScoredBoxes) -> Offer:
        if not record.tags:
            return Offer(NO_BOXES)
        distances = self.distances(record)
        excess = distances - min(self._floor, _FAINT_SHARE * distances.max())
        found = box_blobs(excess.clip(min=0), ANY_CLASS).scaled(record.scale)
        # Where much of the image is new, the negatives show other scenes, and blobs mean little.
        scores = found.scores * np.mean(excess <= 0)
        return Offer(ScoredBoxes(found.boxes, found.classes, scores), excess > 0)
