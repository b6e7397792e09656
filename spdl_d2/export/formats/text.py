"""Pieces of JSON and XML that several formats need."""

import json
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterable
from typing import IO, Any

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_json_list(file: IO[str], items: Iterable[Any]) -> None:
    """Item by item, so that the list never has to be in memory."""
    file.write("[")
    for index, item in enumerate(items):
        file.write(("," if index else "") + "\n" + json.dumps(item, allow_nan=False))
    file.write("\n]")


def xml_text(root: ET.Element) -> str:
    """Indented, and without the control characters that XML cannot hold even when escaped."""
    ET.indent(root)
    return _NOT_XML.sub("\ufffd", ET.tostring(root, encoding="unicode")) + "\n"
