"""The paper's training protocols, each by the rule that sets it apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils.registry import Registry

from ...errors import SpdlError
from ...structures.boxes import Regions, ScoredBoxes, drop_nested
from ..base import Selection
from . import algorithm
from .algorithm import Tags

PROTOCOL_REGISTRY = Registry("SPDL_PROTOCOL")
_FURTHER_OBJECT_SCORE = 0.5  # What a tag's second box needs to become a label.


@dataclass(frozen=True)
class ScoredImage:
    """What a protocol knows when it mines one image."""

    tags: Tags
    regions: Regions  # The current network on the image's proposals.
    first_boxes: ScoredBoxes  # Its seed boxes.
    rescore: Callable[[np.ndarray], Regions]  # The current network on any other xyxy boxes.
    seed_regions: Regions | None = None  # See `Protocol.chooses_among_seeds`.


@dataclass(frozen=True)
class Round:
    """What a protocol knows when it selects. The sequences have one entry per sample of T."""

    ratio: Fraction  # r_t
    tags: Sequence[Tags]
    first_boxes: Sequence[ScoredBoxes]
    random: np.random.Generator  # The same on every rank.


class Protocol:
    """Algorithm 1. Subclasses override a step, and register under the name that configs use.

    `mine` and `label` get a `ScoredImage`.
    """

    # True for a protocol that reads `seed_regions`, the network on the seed boxes that are not
    # ignored, instead of `regions`. Mining is then many times faster.
    chooses_among_seeds = False
    # Whether its rounds also take in what the network finds of an image's unknown classes.
    learns_from_guesses = True

    def __init__(self, cfg: CfgNode) -> None:
        self.nms_iou: float = cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST

    def mine(self, image: ScoredImage) -> ScoredBoxes:
        """Lines 4 and 5: one image's candidate boxes, if any."""
        return algorithm.compete(image.regions, image.tags)

    def choose_classes(self, candidates: Selection, state: Round) -> list[int]:
        """Lines 6 to 8."""
        easiness = algorithm.class_easiness(candidates, state.tags)
        return algorithm.easiest_classes(easiness, state.ratio)

    def select(self, candidates: Selection, state: Round) -> Selection:
        """Lines 6 to 12: from P to T_t."""
        candidates = algorithm.keep_classes(candidates, self.choose_classes(candidates, state))
        return algorithm.easiest_images(candidates, state.ratio, len(state.tags))

    def label(self, image: ScoredImage) -> ScoredBoxes:
        """The finished network's boxes for a training image: one or more for each tag."""
        best = image.regions.top_boxes(image.tags)
        more = [
            image.regions.distinct_boxes(tag, _FURTHER_OBJECT_SCORE, self.nms_iou)
            for tag in image.tags
        ]
        return ScoredBoxes.join([best, *(found[drop_nested(found.boxes)][1:] for found in more)])


def register_protocol(name: str) -> Callable[[type[Protocol]], type[Protocol]]:
    """A class decorator: `SPDL.PROTOCOL: name` then picks the class."""

    def register(protocol: type[Protocol]) -> type[Protocol]:
        PROTOCOL_REGISTRY._do_register(name, protocol)
        return protocol

    return register


register_protocol("sp")(Protocol)


@register_protocol("mil")
class MultipleInstance(Protocol):
    """Eq. 5 for every tag of every image: no competition and no selection."""

    def mine(self, image: ScoredImage) -> ScoredBoxes:
        return image.regions.top_boxes(image.tags)

    def select(self, candidates: Selection, state: Round) -> Selection:
        return candidates


@register_protocol("curriculum")
class Curriculum(Protocol):
    """Init's boxes throughout, admitted in the order of their own fixed scores."""

    learns_from_guesses = False

    def select(self, candidates: Selection, state: Round) -> Selection:
        fixed = {
            sample: found.without_candidates() for sample, found in enumerate(state.first_boxes)
        }
        return algorithm.easiest_images(fixed, state.ratio, len(state.tags))


@register_protocol("sp_all_cls")
class AllClasses(Protocol):
    def choose_classes(self, candidates: Selection, state: Round) -> list[int]:
        return sorted({tag for tags in state.tags for tag in tags})


@register_protocol("sp_rnd_cls")
class RandomClasses(AllClasses):
    def choose_classes(self, candidates: Selection, state: Round) -> list[int]:
        classes = state.random.permutation(super().choose_classes(candidates, state)).tolist()
        return classes[: algorithm.class_quota(state.ratio, len(classes))]


@register_protocol("no_reg_train")
class NoRegression(Protocol):
    """The latent box is a proposal, not its regressed form."""

    def mine(self, image: ScoredImage) -> ScoredBoxes:
        return algorithm.compete(image.regions.without_regression(), image.tags)


def strongest_absent_score(image: ScoredImage) -> float:
    """Eq. 6: the top score of any class that the image is not tagged with."""
    return float(np.delete(image.regions.scores, list(image.tags), axis=1).max(initial=0))


@register_protocol("sp_siml")
class SingleInstanceMultipleLabel(Protocol):
    """A box for each tag that no absent class outscores."""

    def mine(self, image: ScoredImage) -> ScoredBoxes:
        found = image.regions.top_boxes(image.tags)
        return found[found.scores >= strongest_absent_score(image)]


@register_protocol("sp_miml")
class MultipleInstanceMultipleLabel(Protocol):
    """After NMS, every box of a tag that outscores all absent classes."""

    def mine(self, image: ScoredImage) -> ScoredBoxes:
        rival = strongest_absent_score(image)
        found = [image.regions.distinct_boxes(tag, rival, self.nms_iou) for tag in image.tags]
        return ScoredBoxes.join(found)


@register_protocol("fixed")
class FixedBoxes(Protocol):
    """The control: go on training on Init's boxes."""

    learns_from_guesses = False

    def select(self, candidates: Selection, state: Round) -> Selection:
        return {
            sample: found.without_candidates() for sample, found in enumerate(state.first_boxes)
        }


def build_protocol(cfg: CfgNode) -> Protocol:
    if cfg.SPDL.PROTOCOL not in PROTOCOL_REGISTRY:
        names = ", ".join(name for name, _ in PROTOCOL_REGISTRY)
        raise SpdlError(f"SPDL.PROTOCOL is '{cfg.SPDL.PROTOCOL}'; choose from {names}.")
    return PROTOCOL_REGISTRY.get(cfg.SPDL.PROTOCOL)(cfg)
