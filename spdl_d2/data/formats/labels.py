"""What every reader returns."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...errors import SpdlError
from ...utils.files import read_text


@dataclass(frozen=True)
class Label:
    """A class in an image. Coordinates stay unparsed, since only evaluation may use them."""

    name: str
    coordinates: Sequence[Any] = ()
    difficult: bool = False
    crowd: bool = False


@dataclass
class Labels:
    """`images` maps an image's name, as the source spells it, to what it shows."""

    source: Path
    kind: Literal["voc", "coco", "yolo", "cvat", "table", "folders"]
    images: dict[str, list[Label]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, image: str, labels: Sequence[Label]) -> None:
        self.images.setdefault(image, []).extend(labels)


def read_xml(path: Path) -> ET.Element:
    try:
        return ET.fromstring(read_text(path).lstrip())
    except ET.ParseError as error:
        raise SpdlError(f"{path} is not valid XML: {error}.") from error
