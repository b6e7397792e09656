"""What a run took each class to be: a part of an object, a whole one, or a member of a group."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, NamedTuple

from .correction_file import load_corrections
from .folder import ModelFolder

_FILE = "extents.json"
GIVEN_BOXES = "The given boxes"
Level = Literal["part", "whole", "member"]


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
            and "member" for one of several like objects that touch, which release 0.3 told apart.
        in_doubt: tags could not tell what is meant, so a person should box an image.
        examples: images in which a box would settle it, the best first.
        reason: the evidence, as a sentence.
    """

    name: str
    level: Level
    in_doubt: bool = False
    examples: Sequence[ExtentExample] = ()
    reason: str = ""

    def settled(self, by: str) -> "ClassExtent":
        return replace(self, in_doubt=False, reason=f"{by} settled it.")


def read_extents(model: ModelFolder) -> list[ClassExtent]:
    """Empty for a model that was trained without the object prior."""
    if not model.has(_FILE):
        return []
    with model.parsing(_FILE):
        return [
            ClassExtent(
                entry["name"],
                entry["level"],
                entry["in_doubt"],
                [ExtentExample(*x) for x in entry["examples"]],
                entry["reason"],
            )
            for entry in model.read(_FILE)["classes"]
        ]


def extents_by_class(model: ModelFolder) -> dict[int, ClassExtent]:
    """Under the model's present names. The file keeps those that it was trained with."""
    said, classes = load_corrections(model), model.classes()
    return {
        label: replace(x, name=classes[label])
        for x in read_extents(model)
        if (label := said.label_of(x.name, model)) is not None
    }


def write_extents(model: ModelFolder, extents: Sequence[ClassExtent]) -> None:
    model.write(_FILE, {"classes": [asdict(extent) for extent in extents]}, indent=1)


def what_to_box(model: ModelFolder) -> str:
    """Lines that name each class in doubt, and the image that would settle it. Empty if none is."""
    lines = [
        f"  {x.name}: {x.examples[0].image}. {x.reason}"
        for x in read_extents(model)
        if x.in_doubt and x.examples
    ]
    advice = "Tags alone could not settle these classes. Box one image of each in `spdl review`:"
    return "\n".join([advice, *lines]) if lines else ""
