"""What a run took each class to be: a part of an object, a whole one, or a member of a group."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

from .folder import ModelFolder

_FILE = "extents.json"
Level = Literal["part", "whole", "member"]
# Where a class's seed boxes come from. "Grown" ones are the prior's larger objects around those.
Source = Literal["class_maps", "both", "objects", "class_maps_grown", "objects_grown"]


class ExtentExample(NamedTuple):
    """An image's name, and the two ways to box one thing in it, as xyxy in its pixels."""

    image: str
    part: list[float]
    whole: list[float]


@dataclass(frozen=True)
class ClassExtent:
    """
    Attributes:
        name: the class.
        level: "whole" for an object of its own, "part" for something in or on a larger object,
            and "member" for one of several like objects that touch.
        in_doubt: the evidence was close, so a person should choose.
        examples: images in which both the part and the whole were found.
        reason: the evidence, as a sentence.
        source: of its seed boxes.
    """

    name: str
    level: Level
    in_doubt: bool = False
    examples: Sequence[ExtentExample] = ()
    reason: str = ""
    source: Source = "class_maps"

    @property
    def takes_objects(self) -> bool:
        """Whether its seed boxes are the prior's objects, in place of its class maps' boxes."""
        return self.source not in ("class_maps", "both")


def read_extents(model: ModelFolder) -> list[ClassExtent]:
    """Empty for a model that was trained without the object prior."""
    if not model.has(_FILE):
        return []
    with model.parsing(_FILE):
        return [
            ClassExtent(**entry | {"examples": [ExtentExample(*x) for x in entry["examples"]]})
            for entry in model.read(_FILE)["classes"]
        ]


def write_extents(model: ModelFolder, extents: Sequence[ClassExtent]) -> None:
    model.write(_FILE, {"classes": [asdict(extent) for extent in extents]}, indent=1)
