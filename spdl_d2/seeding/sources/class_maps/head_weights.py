"""How much each attention head says about instance affinity: as configured, or learnt."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ....config import DINOV2_SMALL_HEAD_WEIGHTS
from ....errors import SpdlError
from ....modeling.backbones.dinov2 import DinoV2
from ....modeling.meta_arch import SpdlDetector
from ....structures.records import ImageRecord, TaggedSet
from ....utils.threads import progress
from . import affinity

logger = logging.getLogger(__name__)
_FEWEST_IMAGES, _MOST_IMAGES = 10, 150
_BLOB_THRESHOLD = 0.45  # Of a class map's peak.
# The default weights were learnt for this backbone, facebook/dinov2-small.
_SHIPPED_FOR = "0c40823ab754d3670385d8220d4402f0"


def choose_head_weights(
    given: Sequence[float],
    model: SpdlDetector,
    images: TaggedSet,
    maps_of: Callable[[ImageRecord], np.ndarray],
    random: np.random.Generator,
) -> Tensor | None:
    """One weight for each of the backbone's `affinity_heads`; None if groups cannot be split.

    Args:
        given: SPDL.FIRST_BOXES.HEAD_WEIGHTS.
        maps_of: gives a record's (tags, H, W) class maps.
    """
    backbone = model.backbone
    if not isinstance(backbone, DinoV2) or not backbone.affinity_heads:
        logger.warning(
            "This backbone cannot split groups: objects of one class that touch will share a "
            "seed box. DINOv2's models can."
        )
        return None
    are_default = tuple(given) == DINOV2_SMALL_HEAD_WEIGHTS
    if given and (model.pretrained_digest == _SHIPPED_FOR or not are_default):
        if len(given) != backbone.affinity_heads:
            raise SpdlError(
                "SPDL.FIRST_BOXES.HEAD_WEIGHTS belongs to another backbone. Set it to [] to "
                "have the weights learnt from your images."
            )
        return torch.tensor(given)

    contrasts = []
    with progress(None, "Attention heads", _MOST_IMAGES) as bar:
        for index in random.permutation(len(images.records)):
            record = images.records[index]
            masks = [x >= _BLOB_THRESHOLD * x.max() for x in maps_of(record)]
            drawn = [affinity.contrasting_pairs(mask, random) for mask in masks]
            if pairs := [found for found in drawn if found is not None]:
                pixels = model.normalize(model.resize.read(record))
                with torch.no_grad(), model.autocast(not model.frozen):
                    ((_, query_keys),) = backbone.forward_with_affinity([pixels])
                contrasts.append(
                    affinity.head_contrasts(affinity.head_directions(query_keys), pairs[0])
                )
                bar.update()
            if len(contrasts) == _MOST_IMAGES:
                break
    if len(contrasts) < _FEWEST_IMAGES:
        logger.warning("Too few images show two objects apart; groups will not be split.")
        return None
    weights = affinity.fit_head_weights(torch.cat(contrasts))
    logger.info(f"Learnt SPDL.FIRST_BOXES.HEAD_WEIGHTS: {[round(x, 3) for x in weights.tolist()]}")
    return weights
