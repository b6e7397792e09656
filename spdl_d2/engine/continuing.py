"""Starting from a finished run, whose images, tags and classes may since have changed."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from detectron2.config import CfgNode
from torch import Tensor

from ..errors import SpdlError
from ..modeling.meta_arch import SpdlDetector
from ..runs.extents import GIVEN_BOXES, ClassExtent, extents_by_class
from ..runs.folder import ModelFolder
from ..runs.images import HeldOut, changed_names, match_images, missing_names
from ..runs.run import open_model
from ..seeding.choose import agreement
from ..structures.boxes import ScoredBoxes
from ..structures.records import TaggedSet
from ..utils.spool import SpooledDict

logger = logging.getLogger(__name__)
_AGREEING_IOU = 0.5


def continued_model(cfg: CfgNode) -> ModelFolder:
    """The model that SPDL.CONTINUE names."""
    options = cfg.SPDL.CONTINUE
    return open_model(options.RUN, options.MODEL if options.MODEL >= 0 else None)


def continuing_config(origin: ModelFolder, recipe: CfgNode | None = None) -> CfgNode:
    """The config that continues `origin` with `recipe`, or else with its own."""
    cfg = recipe or origin.asked_config()
    if recipe is None:
        cfg.MODEL.WEIGHTS = cfg.SPDL.INIT.FROM_RUN = cfg.SPDL.BACKBONE.ARCHITECTURE = ""
        cfg.SPDL.TRAIN_SUBSET = cfg.SPDL.TEST_SUBSET = 0
        sets = cfg.DATASETS
        sets.TEST = sets.PROPOSAL_FILES_TRAIN = sets.PROPOSAL_FILES_TEST = ()
        cfg.SPDL.SCORE_EVERY_STAGE = False  # Without --val, there is nothing to score them on.
    cfg.SPDL.CONTINUE.RUN = str(origin.first.path.absolute())
    cfg.SPDL.CONTINUE.MODEL = origin.number
    return cfg


def usable_held_out(origin: ModelFolder) -> HeldOut | None:
    """Those of `origin`'s validation images that are still as they were; None if none is."""
    if not (stored := origin.held_out()):
        return None
    lost = {*missing_names(stored.records), *changed_names(stored.records)}
    if lost:
        logger.warning(
            f"{len(lost)} of the {len(stored.records)} validation images of {origin.path} are gone "
            f"or have changed, such as {min(lost)}. They are not scored."
        )
    kept = [index for index, record in enumerate(stored.records) if record.name not in lost]
    if all(stored.ground_truth[index].difficult.all() for index in kept):
        return None
    return HeldOut([stored.records[x] for x in kept], [stored.ground_truth[x] for x in kept])


def asked_extents(cfg: CfgNode) -> dict[str, str]:
    """SPDL.OBJECTS.EXTENTS, by class name."""
    return dict(cfg.SPDL.OBJECTS.EXTENTS)


def contradicted_classes(origin: ModelFolder, images: TaggedSet) -> set[int]:
    """Those whose boxes, where a person has given them since, are unlike `origin`'s labels."""
    earlier, labels = origin.records(), origin.labels()
    places, agreements = match_images(earlier, images.records), defaultdict(list)
    for index, place in places.items():
        if (given := images.records[index].verified) and earlier[place].verified is None:
            given, found = given.sure(), labels[place]
            for label in np.unique(given.classes).tolist():
                agreements[label].append(agreement(found[found.classes == label], given, label))
    # Boxes in images that it never saw may contradict it too, if they are a class's first.
    boxed_before, boxed_now = (
        {tag for x in records if x.verified for tag in x.tags}
        for records in (earlier, images.records)
    )
    untested = boxed_now - boxed_before - agreements.keys()
    return untested | {label for label, x in agreements.items() if np.mean(x) < _AGREEING_IOU}


def stale_classes(cfg: CfgNode, images: TaggedSet) -> set[int]:
    """Those that the continued model took for something else than is meant now."""
    origin = continued_model(cfg)
    before, now = asked_extents(origin.asked_config()), asked_extents(cfg)
    resized = {x for x, name in enumerate(images.classes) if before.get(name) != now.get(name)}
    return resized | (contradicted_classes(origin, images) if cfg.SPDL.CONTINUE.RESEED else set())


def inherited_extents(cfg: CfgNode, images: TaggedSet) -> list[ClassExtent]:
    """The continued model's, under the classes' present names. Given boxes end a doubt."""
    boxed = {tag for record in images.records if record.verified for tag in record.tags}
    return [
        replace(x.settled(GIVEN_BOXES) if label in boxed else x, name=images.classes[label])
        for label, x in extents_by_class(continued_model(cfg)).items()
    ]


def inherited_seeds(cfg: CfgNode, images: TaggedSet) -> SpooledDict[ScoredBoxes]:
    """Seed boxes by index into `images`, for those that the continued model labelled by itself.

    Its labels become the seeds, its own seeds stay as candidates, and a new tag gets its top box.
    An image gets none if a tag needs the seeder: a new one that the model does not find, or one
    of `stale_classes`. An image that is verified now gets seeds too, since they show what that
    model got wrong.
    """
    origin = continued_model(cfg)
    earlier, labels, earlier_seeds = origin.records(), origin.labels(), origin.seeds().boxes
    peaks, stale = origin.peaks(), stale_classes(cfg, images)
    seeds: SpooledDict[ScoredBoxes] = SpooledDict()
    for index, place in match_images(earlier, images.records).items():
        record, old, peak = images.records[index], earlier_seeds[place], peaks[place]
        if earlier[place].verified is not None or stale.intersection(record.tags):
            continue
        candidates = old.with_fields(candidate=old.candidate | ~old.ignore)
        found = ScoredBoxes.join([labels[place].plain(), candidates])
        confirmed = record.verdicts.confirmed.classes.tolist() if record.verdicts else []
        if record.verified is not None:
            seeds[index] = found
            continue
        covered = {*earlier[place].tags, *confirmed, *labels[place].classes}
        new_tags = sorted(set(record.tags) - covered)
        if set(new_tags) <= peak.boxes.keys():
            tops = [ScoredBoxes(peak.boxes[x], [x], [peak.scores[x]]) for x in new_tags]
            found = ScoredBoxes.join([found, *tops])
            seeds[index] = found[np.isin(found.classes, [*record.tags, *record.unknown])]
    return seeds


def _with_new_classes(stored: Tensor, fresh: Tensor, known: int, added: int) -> Tensor:
    """A layer's `stored` weights, with `fresh` rows for classes added after the `known` ones."""
    extra_rows = len(fresh) - len(stored) if fresh.ndim and stored.ndim else 0
    if not added or extra_rows <= 0 or extra_rows % added or fresh.shape[1:] != stored.shape[1:]:
        return stored
    class_rows = known * extra_rows // added
    merged = fresh.cpu().clone()
    merged[:class_rows] = stored[:class_rows]
    merged[class_rows + extra_rows :] = stored[class_rows:]  # The background, where there is one.
    return merged


def warm_start(cfg: CfgNode, model: SpdlDetector, classes: Sequence[str]) -> None:
    """Load the final weights of SPDL.CONTINUE.RUN, or say why that run cannot be continued."""
    origin = continued_model(cfg)
    known = origin.classes()
    if list(classes[: len(known)]) != known:
        raise SpdlError(
            f"Cannot continue {origin.path}: its classes are {known}, and the new ones must begin "
            f"with those, not with {list(classes[: len(known)])}."
        )
    their_backbone = origin.seeds().backbone_digest
    renamed = cfg.SPDL.BACKBONE.WEIGHTS != origin.config().SPDL.BACKBONE.WEIGHTS
    if renamed and their_backbone != model.pretrained_digest:
        raise SpdlError(
            f"Cannot continue {origin.path}: it was trained on another backbone. Leave "
            "SPDL.BACKBONE.WEIGHTS as it has it, or train anew."
        )
    origin.records(), origin.labels()  # Damage in them is reported now.
    fresh, added = model.state_dict(), len(classes) - len(known)
    state = {
        key: _with_new_classes(stored, fresh.get(key, stored), len(known), added)
        for key, stored in origin.weights().items()
    }
    try:
        model.restore(state, origin.path, whole=not origin.detector_config().SPDL.BACKBONE.WEIGHTS)
    except SpdlError as error:
        raise SpdlError(
            f"Cannot continue {origin.path}: its network is not the configured one. Leave out "
            "--config and the network's settings to keep its own, or train anew."
        ) from error
