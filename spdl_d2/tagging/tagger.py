"""Filling what is unknown of a set's images with a model's tags."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..readers.class_names import ClassNames
from ..readers.names import quoted
from ..structures.evidence import class_mask
from ..structures.records import ImageRecord, TaggedSet, presence
from .chances import (
    Scores,
    calibrated,
    chances_beside,
    chances_of,
    confused_pairs,
    distinct_rivals,
    levelled,
    partners,
)
from .encoder import Encoder

# What a photo may be of instead. An image shows none of the classes if one of these fits it better.
_RIVALS = (
    "person, crowd, child, hand, dog, cat, horse, farm animal, wild animal, bird, fish, insect, "
    "reptile, tree, flower, plant, fruit, vegetable, meal, drink, package, car, truck, bike, "
    "train, boat, aircraft, machine, tool, computer, phone, toy, book, garment, piece of "
    "furniture, work of art, sign, building, room, kitchen, office, shop, street, road, field, "
    "forest, mountain, desert, beach, body of water, sky, wall, floor, document, screenshot, "
    "drawing, texture, night scene, party, sport"
)
_FEW_TAGS = 5  # With fewer, a class is hardly found, and a person has hardly taught it.
_MOST_PAIRS = 10  # That are warned of.


class Tagged(NamedTuple):
    images: TaggedSet
    notes: list[str]
    warnings: list[str]


def _subject(name: str, description: str = "") -> str:
    words = (description or name.replace("_", " ")).rstrip(".")
    return words if words.lower().startswith(("a ", "an ", "the ")) else f"a {words}"


def _captions(encoder: Encoder, subjects: Iterable[str]) -> np.ndarray:
    return encoder.texts([f"a photo of {subject}." for subject in subjects])


def _zero_shot(
    encoder: Encoder, vectors: np.ndarray, subjects: Sequence[str], others: Sequence[str]
) -> tuple[Scores, np.ndarray]:
    """The scores and the (N, K) chances of `subjects`. `others` are rivals that the user named."""
    texts = _captions(encoder, subjects)
    rivals = distinct_rivals(_captions(encoder, map(_subject, _RIVALS.split(", "))), texts)
    rivals = np.vstack([rivals, _captions(encoder, others)]) if others else rivals
    raw = Scores(*(encoder.scale * vectors @ x.T for x in (texts, rivals)))
    scores, together = levelled(raw), np.zeros_like(raw.names)
    tried = list(partners(scores))
    pairs = sorted({(min(x, y), max(x, y)) for _, x, seconds in tried for y in seconds})
    both = [f"{subjects[x]} and {subjects[y]}" for x, y in pairs]
    by_pair = dict(zip(pairs, _captions(encoder, both), strict=True)) if pairs else {}
    for rows, winner, seconds in tried:
        captions = np.stack([by_pair[min(winner, x), max(winner, x)] for x in seconds])
        gains = encoder.scale * vectors[rows] @ captions.T - raw.names[rows, winner, None]
        together[np.ix_(rows, seconds)] = beside = chances_beside(gains)
        together[rows, winner] = beside.max(axis=1)
    return scores, chances_of(scores, together)


def _open_classes(record: ImageRecord) -> list[int]:
    """Those of which no person has spoken. A boxed image can have no tag without a box."""
    return [*record.unknown, *record.model_labelled] if record.verified is None else []


def _with_chances(record: ImageRecord, chances: dict[int, float]) -> ImageRecord:
    answers = {label: presence(chance) for label, chance in chances.items()}
    own_tags, own_unknown = (set(x) - answers.keys() for x in (record.tags, record.unknown))
    return replace(
        record,
        tags=sorted(own_tags.union(x for x in answers if answers[x])),
        unknown=tuple(sorted(own_unknown.union(x for x in answers if answers[x] is None))),
        model_chances=record.model_labelled | chances,
        shares_tags=record.shares_tags and bool(own_tags),  # The model has seen each frame.
    )


def _warnings(
    names: Sequence[str], scores: Scores, counts: np.ndarray, taught: np.ndarray
) -> Iterator[str]:
    """`counts` are each class's tags, and `taught` those of them that a person gave."""
    pairs = [x for x in confused_pairs(scores) if taught[list(x)].min() < _FEW_TAGS]
    for first, second in pairs[:_MOST_PAIRS]:
        yield (
            f"The model cannot tell '{names[first]}' from '{names[second]}'. Give each a "
            "description in a file for --names, as NAME: DESCRIPTION, or tag a few images of each."
        )
    if rare := [name for name, count in zip(names, counts, strict=True) if count < _FEW_TAGS]:
        yield (
            f"The model is sure of {quoted(rare)} in fewer than {_FEW_TAGS} images. If more show "
            "it, give it a description in a file for --names, or tag a few of them."
        )


def tag_from_names(
    images: TaggedSet, names: ClassNames, encoder: Encoder, white_level: float = 0
) -> Tagged:
    """`images`, in which the model has judged each named class wherever no person has."""
    records, count = images.records, len(images.classes)
    descriptions = {label: names.description(x) for label, x in enumerate(images.classes)}
    named = {label: text for label, text in descriptions.items() if text is not None}
    labels = list(named)
    subjects = [_subject(images.classes[label], text) for label, text in named.items()]
    others = [_subject(x) for label, x in enumerate(images.classes) if label not in named]
    others += [_subject(*pair) for pair in names.negatives.items()]
    vectors = encoder.images(records, white_level)
    scores, chances = _zero_shot(encoder, vectors, subjects, others)

    def mask(by_image: Sequence[Sequence[int]]) -> np.ndarray:
        return class_mask(by_image, count)[:, labels]

    is_open, tagged = mask(list(map(_open_classes, records))), mask(images.tags)
    known = ~is_open & ~mask([[*x.unknown, *x.latent_tags] for x in records])
    chances = calibrated(chances, vectors, tagged, known)
    chances = chances.astype(float).round(2).clip(0.01, 0.99)  # 0 and 1 are a person's.
    result = TaggedSet(images.classes, [])
    for record, row, own in zip(records, chances.tolist(), is_open, strict=True):
        judged = {labels[x]: row[x] for x in np.flatnonzero(own)}
        result.records.append(_with_chances(record, judged))

    notes = [f"{is_open.any(axis=1).sum()} image(s) are model-labelled, by {encoder.source}."]
    if taught := known.any(axis=1).sum():
        notes += [f"A person's tags of {taught} image(s) are kept, and calibrate the model's."]
    counts, spelled = mask(result.tags).sum(axis=0), [images.classes[x] for x in labels]
    return Tagged(
        result, notes, [*_warnings(spelled, scores, counts, (tagged & known).sum(axis=0))]
    )
