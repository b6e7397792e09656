"""Whether a model has learnt from the corrections as they are now."""

import numpy as np

from ..engine.retraining import follows_extents
from ..runs.corrections import corrected_images
from ..runs.folder import ModelFolder
from ..runs.run import Run
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord

_ROUNDING = 0.02  # Pixels, by which a corner can change in being stored.


def _same_boxes(a: ScoredBoxes | None, b: ScoredBoxes | None) -> bool:
    if a is None or b is None:
        return a is b
    return np.array_equal(a.classes, b.classes) and np.allclose(a.boxes, b.boxes, atol=_ROUNDING)


def _teach_the_same(a: ImageRecord, b: ImageRecord) -> bool:
    def boxes(x: ImageRecord) -> tuple[ScoredBoxes | None, ...]:
        return x.verified, *(vars(x.verdicts).values() if x.verdicts else (None, None))

    is_tagged_alike = (list(a.tags), a.settled) == (list(b.tags), b.settled)
    return is_tagged_alike and all(map(_same_boxes, boxes(a), boxes(b)))


def unlearnt(model: ModelFolder) -> str:
    """What has been corrected or withdrawn since `model` was trained, in words; or else ""."""
    now = corrected_images(model)
    # Model 0 stands in for an image that was left out of the retraining.
    taught = {x.name: x for folder in (model.first, model) for x in folder.records()}
    images = sum(not _teach_the_same(x, taught[x.name]) for x in now.records)
    changes = {
        f"the corrections of {images} image{'s' * (images != 1)}": images,
        "the list of classes": len(now.classes) != len(model.classes()),
        "what a class's boxes take in": not follows_extents(Run(model.path), model),
    }
    return ", and ".join(words for words, has_changed in changes.items() if has_changed)
