"""The record of one image, which every stage passes around, and a set of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..utils.files import value_digest
from .boxes import ScoredBoxes
from .verdicts import BoxVerdicts

_PRESENT_FROM, _ABSENT_BELOW = 0.6, 0.1


def presence(chance: float) -> bool | None:
    """What a model's chance makes of a class. None is unknown, which costs less than a mistake."""
    return chance >= _PRESENT_FROM or (None if chance >= _ABSENT_BELOW else False)


class Statement(NamedTuple):
    """What the user's files last said of an image: its tags, and a digest of any boxes."""

    tags: frozenset[int]
    boxes: str = ""


@dataclass(frozen=True)
class ImageRecord:
    """An image and its tags. It holds boxes only if the user gave them for training.

    Attributes:
        file_name: the file's absolute path.
        name: a relative path that is unique in the set, to show and to export under.
        image_id: its id within `dataset`.
        width, height: the size as displayed.
        digest: of the file's content.
        tags: the sorted indices of the classes that it shows.
        dataset: the registered set that it comes from, if any.
        verified: all of its objects, as a person boxed them; None if nobody did.
        flipped: whether it stands for the horizontally flipped image.
        unknown: the sorted indices of the classes of which nothing is known. A class that is in
            neither `tags` nor `unknown` is absent.
            An image with verified boxes has only those that were added after it was boxed.
        verdicts: what a person said of single boxes in it, if it is not fully boxed.
        settled: the classes of which a person has answered the audit, so they are not doubted.
        stated: what the files said, where boxes or corrections may have overruled it.
        group: the name of its clip, burst or event, if it is one of several frames.
        shares_tags: whether its tags are its group's, and say only that some frames show them.
        model_chances: the chance of each class that a model has judged, in the place of a person.
    """

    file_name: str
    name: str
    image_id: str | int
    width: int
    height: int
    digest: str
    tags: tuple[int, ...] | list[int] = ()
    dataset: str = ""
    verified: ScoredBoxes | None = None
    flipped: bool = False
    unknown: tuple[int, ...] | list[int] = ()
    verdicts: BoxVerdicts | None = None
    settled: tuple[int, ...] = ()
    stated: Statement | None = None
    group: str = ""
    shares_tags: bool = False
    model_chances: Mapping[int, float] = field(default_factory=dict)

    @property
    def model_labelled(self) -> dict[int, float]:
        """Those of `model_chances` on which no person has spoken since."""
        if self.verified is not None:
            return {}
        checked = {*self.settled, *(self.verdicts.confirmed.classes if self.verdicts else ())}
        return {label: x for label, x in self.model_chances.items() if label not in checked}

    @property
    def latent_tags(self) -> list[int]:
        """The tags that it has only from its group, so that it need not show their classes."""
        if not self.shares_tags or self.verified is not None:
            return []
        confirmed = self.verdicts.confirmed.classes.tolist() if self.verdicts else []
        return [tag for tag in self.tags if tag not in (*self.settled, *confirmed)]

    @property
    def fold_key(self) -> str:
        """A digest that is the same for a group's frames, or else for an image's copies."""
        return value_digest(self.group) if self.group else self.digest

    @property
    def is_negative(self) -> bool:
        """Whether it is known to show none of the classes."""
        return not self.tags and not self.unknown

    @property
    def key(self) -> tuple[str, str]:
        """What tells it from the images of other sets, which may use the same ids."""
        return self.dataset, str(self.image_id)

    @property
    def scale(self) -> np.ndarray:
        """What turns xyxy boxes in fractions of the image into pixels."""
        return np.array([self.width, self.height] * 2, np.float32)


def group_numbers(records: Sequence[ImageRecord]) -> np.ndarray:
    """(N,): the index of the first frame of each image's group, or its own if it has no group."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(x.group, i) if x.group else i for i, x in enumerate(records)])


@dataclass
class TaggedSet:
    classes: list[str]
    records: list[ImageRecord]

    @property
    def tags(self) -> list[list[int]]:
        return [list(record.tags) for record in self.records]

    def digest(self) -> str:
        """Changes with any image's content, name, tags or unknowns, but not with its place."""
        images = [(str(record.image_id), record.digest, record.tags) for record in self.records]
        unknown = [record.unknown for record in self.records]
        return value_digest([self.classes, images, *([unknown] if any(unknown) else [])])
