"""The one place that chooses each class's seed boxes: its class maps', or the prior's objects."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from ..runs.extents import ClassExtent, ExtentExample, Level, Source
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.spool import SpooledDict
from .objects import FoundObjects
from .sightings import Evidence, Sighting

# A class takes the prior's objects if its maps' boxes have less than this share of their
# objectness, and those are clear objects.
_MAP_SHARE, _CLEAR_OBJECTNESS = 0.5, 0.68
# How much the whole set's evidence counts for each class. Sets tend to fail as a whole.
_SET_WEIGHT = 0.5
_USUALLY, _OFTEN = 0.5, 0.35  # Shares of a class's images.
_PART_OBJECTNESS = 0.45  # A part that the prior likes so much may be what the user means.
_GIVEN_MARGIN = 0.12  # By this much IoU with the given boxes, another source must be better.
_MOST_SIGHTINGS = 300  # Of a class, that are looked at.
_EXAMPLES = 6


def _samples(records: Sequence[ImageRecord], indices: Iterable[int]) -> dict[int, list[int]]:
    """By tag, enough of the images at `indices` to judge the class by, the boxed ones first."""
    by_tag: dict[int, list[int]] = {}
    for index in sorted(indices, key=lambda x: (records[x].verified is None, records[x].digest)):
        for tag in records[index].tags:
            by_tag.setdefault(tag, []).append(index)
    return {tag: own[:_MOST_SIGHTINGS] for tag, own in sorted(by_tag.items())}


def _mean_evidence(sightings: Sequence[Sighting]) -> np.ndarray | None:
    rows = [x.evidence() for x in sightings if len(x.first) and not x.is_inherited]
    return np.mean(rows, axis=0) if rows else None


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / max(len(flags), 1)


def _is_held(sightings: Sequence[Sighting], source: Source) -> bool:
    """Whether that source's boxes usually lie in a larger object."""
    return _share([x.is_held(source) for x in sightings]) >= _USUALLY


def _from_evidence(name: str, own: Evidence, of_set: Evidence, in_negatives: float) -> ClassExtent:
    blended = Evidence(*(_SET_WEIGHT * np.array(of_set) + (1 - _SET_WEIGHT) * np.array(own)))
    are_clear = blended.named_objectness >= _CLEAR_OBJECTNESS
    maps_miss_them = blended.map_objectness < _MAP_SHARE * blended.named_objectness
    if maps_miss_them and in_negatives >= _OFTEN:
        reason = "The object that it lies in is also in the images that have no tag."
        return ClassExtent(name, "part", reason=reason)
    if maps_miss_them and are_clear:
        is_mark = own.map_in_object >= _USUALLY
        where = "a part of each object" if is_mark else "no single object"
        reason = f"What tells this class apart is {where}, so it takes the prior's whole objects."
        in_doubt = bool(is_mark and own.map_objectness >= _PART_OBJECTNESS)
        return ClassExtent(name, "whole", in_doubt, reason=reason, source="objects")
    # Where the prior confirms most of the set's maps, it is the one that fails on this class.
    is_unseen = own.sources_agree < _OFTEN and of_set.sources_agree >= _USUALLY
    if is_unseen and own.object_is_smaller >= _USUALLY:  # It finds the plates, and not the table.
        reason = "The prior finds only smaller things, so its boxes lie around what tells it apart."
        return ClassExtent(name, "whole", reason=reason)
    reason = "What tells it apart is an object of its own."
    if not are_clear:
        reason = "The prior sees few clear objects, so its boxes lie around what tells it apart."
    return ClassExtent(name, "whole", reason=reason, source="both")


def _part_and_whole(extent: ClassExtent, sightings: Sequence[Sighting]) -> tuple[Source, Source]:
    """The sources of the two ways to box the class, between which a person may choose."""
    if extent.source.startswith("objects"):
        is_held = _is_held(sightings, "objects")
        return ("objects", "objects_grown") if is_held else ("class_maps", "objects")
    if not _is_held(sightings, "class_maps"):
        return "class_maps", "both"
    return "both" if extent.source == "both" else "class_maps", "class_maps_grown"


def _examples(sightings: Sequence[Sighting], part: Source, whole: Source) -> list[ExtentExample]:
    found = [
        ExtentExample(x.record.name, x.best_box(part), x.best_box(whole))
        for x in sightings
        if x.is_held(part)
    ]
    return found[:_EXAMPLES]


def _settled_by_boxes(extent: ClassExtent, sightings: Sequence[Sighting]) -> ClassExtent:
    """With the source that agrees best with the given boxes, if any are given."""
    boxed = [x for x in sightings if x.record.verified is not None and len(x.first)]
    if not boxed:
        return extent
    agreement = {key: np.mean([x.agreement(key) for x in boxed]) for key in get_args(Source)}
    present = np.mean(
        [x.agreement("class_maps" if x.is_inherited else extent.source) for x in boxed]
    )
    best = max(agreement, key=lambda key: agreement[key])
    source = best if agreement[best] >= present + _GIVEN_MARGIN else extent.source
    return replace(extent, source=source, in_doubt=False, reason="The given boxes settled it.")


def _decide(extent: ClassExtent, sightings: Sequence[Sighting], asked: str | None) -> ClassExtent:
    """From a first opinion to the last word, which is a person's if there is one."""
    part, whole = _part_and_whole(extent, sightings)
    if extent.source == part and extent.level != "part" and _is_held(sightings, part):
        reason = "It usually lies in a larger object. Tags cannot tell which of the two is meant."
        extent = replace(extent, in_doubt=True, reason=reason)
    extent = _settled_by_boxes(extent, sightings)
    if asked:
        source, reason = part if asked == "part" else whole, "SPDL.OBJECTS.EXTENTS settled it."
        extent = replace(extent, source=source, in_doubt=False, reason=reason)
        level: Level = "part" if asked == "part" else "whole"
    elif _is_held(sightings, extent.source):
        level = "part"
    else:
        is_crowded = _share([x.is_crowded(extent.source) for x in sightings]) >= _OFTEN
        level = "member" if is_crowded else "whole"
    return replace(extent, level=level, examples=_examples(sightings, part, whole))


def choose_extents(
    images: TaggedSet,
    first: Mapping[int, ScoredBoxes],
    inherited: Collection[int],
    objects: FoundObjects,
    asked: Mapping[str, str],
    earlier: Sequence[ClassExtent] = (),
) -> tuple[Mapping[int, ScoredBoxes], list[ClassExtent]]:
    """By image index, the seed boxes that replace `first`; and what each tagged class is taken for.

    Args:
        first: by image index, the seed boxes of the class maps or of the model that is continued.
        inherited: the images for which they are that model's. These stay, unless given boxes
            choose another source than it had.
        objects: the prior's.
        asked: by class name, "part" or "whole".
        earlier: what that model decided.
    """

    def sighting(index: int, tag: int) -> Sighting:
        record, own = images.records[index], first.get(index, NO_BOXES)
        return Sighting(record, tag, own, index in inherited, objects.by_image[index])

    samples = _samples(images.records, objects.by_image)

    def sample(tag: int) -> list[Sighting]:
        return [sighting(index, tag) for index in samples[tag]]

    evidence = {tag: x for tag in samples if (x := _mean_evidence(sample(tag))) is not None}
    before = {extent.name: extent for extent in earlier}
    extents, changed = {}, set()
    for tag in samples:
        name = images.classes[tag]
        opinion = before.get(name, ClassExtent(name, "whole", reason="It kept its earlier boxes."))
        if name not in before and tag in evidence:
            of_set = Evidence(*np.mean(list(evidence.values()), axis=0))
            opinion = _from_evidence(
                name, Evidence(*evidence[tag]), of_set, objects.in_negatives[tag]
            )
        extents[tag] = _decide(opinion, sample(tag), asked.get(name))
        if extents[tag].source != opinion.source:
            changed.add(tag)

    seeds: SpooledDict[ScoredBoxes] = SpooledDict()
    for index in objects.by_image:
        tags = sorted(
            x for x in images.records[index].tags if x in changed or index not in inherited
        )
        if tags:
            own = first.get(index, NO_BOXES)
            made = [sighting(index, tag).seeds(extents[tag].source) for tag in tags]
            seeds[index] = ScoredBoxes.join([own[~np.isin(own.classes, tags)], *made])
    return seeds, list(extents.values())
