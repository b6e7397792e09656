"""Which images teach the detector most once a person has boxed them.

As in BiB (Vo et al., 2022), the aim is not the images that the model is least sure of, which are
often outliers, but its typical mistakes. An image is worth more the more objects it seems to hold,
and the surer the signs that its labels are wrong. The choice is greedy, and each chosen image
lowers the worth of its classes, of its kind of mistake and of its likely copies, so that the rest
get their turn.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..evaluation.signs import FILLING_SHARE, ImageSigns, TagSigns, read_signs
from ..runs.corrections import verified_names
from ..runs.folder import ModelFolder

# Each kind of mistake, and how the review page says it of a class.
_KINDS = {
    "crowd": "One box may hold several of “{}”.",
    "missed": "Some of “{}” may have no box.",
    "fills": "The box of “{}” fills most of the image.",
    "unsteady": "The box of “{}” may be misplaced.",
    "faint": "The detector hardly finds “{}”.",
    "untagged": "“{}” is found, but not tagged.",
}
# The same kinds, as the gallery's filter names them.
DOUBTS = {
    "crowd": "A box may hold several objects",
    "missed": "Objects may have no box",
    "fills": "A box fills most of the image",
    "unsteady": "A box may be misplaced",
    "faint": "A tag is hardly found",
    "untagged": "Found, but not tagged",
}
_NO_SIGN = "Nothing stands out; it adds an example of its class."
_STEADY_IOU = 0.9  # Even good boxes of one object differ this much.
NOTABLE = 0.25  # A weaker sign is not worth telling.

_PLAIN_WORTH = 1.0  # Of a tag with no sign of a mistake: its boxes still get tighter.
_MOST_OBJECTS = 8  # More objects in one image look alike, and cost the person time.
_CLASS_DECAY = 1.5  # The nth image of a class is worth n ** -1.5 of the first.
_KIND_DECAY = 0.25  # Gentler: a class's commonest mistake should still get the most images.
_UNTAGGED_WORTH = 0.3  # It mostly teaches background, which the tags teach already.
# Files with the same tags and neighbouring names are often one burst, or frames of one video.
_NEIGHBOURS = 3
_NEIGHBOUR_WORTH = 0.6


class Choice(NamedTuple):
    index: int  # type: ignore[assignment]  # Into `run.records()`.
    reason: str


class _Lesson(NamedTuple):
    """What boxing one class in one image would teach."""

    image: int
    label: int
    kind: str
    strength: float  # Of the sign of that kind of mistake, from 0 to 1.
    worth: float


def _strengths(tag: TagSigns) -> dict[str, float]:
    return {
        "crowd": 1 - 1 / tag.crowd if tag.crowd else 0.0,
        "missed": 1 - tag.boxes / tag.objects if tag.objects else 1.0,
        "fills": tag.fill / 2 if tag.fill > FILLING_SHARE else 0.0,
        "unsteady": max(1 - tag.steadiness / _STEADY_IOU, 0.0),
        "faint": (1 - tag.score) / 2,  # Halved, as the faintest are often outliers or wrong tags.
    }


def _lessons(image: int, signs: ImageSigns) -> Iterator[_Lesson]:
    for tag in signs.tags:
        strengths = _strengths(tag)
        kind = max(strengths, key=strengths.__getitem__)
        # The labels count too few objects, and the seed boxes too many.
        objects = min(max((tag.boxes + tag.objects) / 2, 1), _MOST_OBJECTS)
        worth = objects**0.5 * (_PLAIN_WORTH + strengths[kind])
        yield _Lesson(image, tag.label, kind, strengths[kind], worth)
    for label, score in signs.untagged.items():
        yield _Lesson(image, label, "untagged", score, _UNTAGGED_WORTH * score)


def doubts(signs: ImageSigns) -> list[float]:
    """How strong the image's sign of each of `DOUBTS` is, from 0 to 1."""
    strengths = [*map(_strengths, signs.tags), *({"untagged": x} for x in signs.untagged.values())]
    return [max((x.get(kind, 0.0) for x in strengths), default=0.0) for kind in DOUBTS]


def _discount_copies(
    novelty: np.ndarray, signs: Sequence[ImageSigns], digests: np.ndarray, chosen: int
) -> None:
    """Lower, in place, the (N,) `novelty` of the images that probably look like the chosen one."""
    for index in range(max(chosen - _NEIGHBOURS, 0), min(chosen + _NEIGHBOURS + 1, len(signs))):
        if signs[index].record.tags == signs[chosen].record.tags:
            novelty[index] *= _NEIGHBOUR_WORTH
    if digest := digests[chosen]:
        novelty[digests == digest] = 0


def rank_images(run: ModelFolder, signs: Sequence[ImageSigns] | None = None) -> Iterator[Choice]:
    """Every image that nobody has boxed, the most worth correcting first.

    The images that are boxed already count as chosen, so a second batch complements the first.
    `signs` are the run's, if they have been read already.
    """
    signs, classes = signs or read_signs(run), run.classes()
    verified = verified_names(run)
    lessons: list[_Lesson] = []
    names, digests = [], []
    for image, own in enumerate(signs):  # They lie on disk, so they are read only once.
        lessons += _lessons(image, own)
        names.append(own.record.name)
        digests.append(own.record.digest)
    images = np.array([lesson.image for lesson in lessons], int)
    labels = np.array([lesson.label for lesson in lessons], int)
    kinds = np.array([list(_KINDS).index(lesson.kind) for lesson in lessons], int)
    worths = np.array([lesson.worth for lesson in lessons], float)
    tagged = np.array([lesson.kind != "untagged" for lesson in lessons], bool)

    novelty, copies = np.ones(len(signs)), np.array(digests, bytes)
    taken = np.array([name in verified for name in names])
    for index in np.flatnonzero(taken).tolist():
        _discount_copies(novelty, signs, copies, index)
    while not taken.all():
        learnt = taken[images]
        by_class = np.bincount(labels[learnt & tagged], minlength=len(classes))
        by_kind = np.zeros((len(classes), len(_KINDS)))
        np.add.at(by_kind, (labels[learnt], kinds[learnt]), 1)
        gains = worths / (1 + by_class[labels]) ** _CLASS_DECAY
        gains /= (1 + by_kind[labels, kinds]) ** _KIND_DECAY
        totals = novelty * np.bincount(images, gains, minlength=len(signs))
        best = int(np.where(taken, -1, totals).argmax())
        taken[best] = True
        _discount_copies(novelty, signs, copies, best)
        yield Choice(best, reason(signs[best], classes) or _NO_SIGN)


def reason(signs: ImageSigns, classes: Sequence[str]) -> str:
    """The image's strongest signs of a mistake, in words; "" if it has none."""
    lessons = _lessons(0, signs)
    notable = sorted((x for x in lessons if x.strength >= NOTABLE), key=lambda x: -x.strength)
    return " ".join(_KINDS[x.kind].format(classes[x.label]) for x in notable[:2])
