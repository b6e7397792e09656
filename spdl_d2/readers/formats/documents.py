"""Label files as text, JSON, YAML or XML, within a limit on their size."""

import json
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ...utils.files import read_text

MAX_FILE_MB = 500  # COCO's largest file, instances_train2017.json, is just under it.
_MAX_YAML_MB = 1  # PyYAML takes seconds for each megabyte, and 2,000 class names need far less.
_XML_CHUNK = 2**20


def check_size(path: Path, size: int | None = None, limit_mb: int = MAX_FILE_MB) -> None:
    """Refuse a file that is larger than the limit, or that unpacks to a `size` that is."""
    if size is None:
        size = path.stat().st_size if path.is_file() else 0
    if size > limit_mb * 10**6:
        raise SpdlError(
            f"{path} holds {size / 10**6:.0f} MB; the limit for such a file is {limit_mb} MB. "
            "Keep only the entries for the images that you have."
        )


def read_label_text(path: Path) -> str:
    check_size(path)
    return read_text(path)


def parse_json(text: str, path: Path, line: int = 0, object_hook: Any = None) -> Any:
    """`line` is the text's place in a file of JSON Lines."""
    try:
        return json.loads(text, object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        place = f"{path}, line {line}" if line else path
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SpdlError(f"{place} is not valid JSON: {cause}.") from error


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that a class may be called "no" or "007"."""
    import yaml  # Only YOLO needs it, and `spdl check` should start quickly.

    check_size(path, limit_mb=_MAX_YAML_MB)
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except RecursionError as error:
        raise SpdlError(f"{path} is nested too deeply to be a label file.") from error
    except yaml.YAMLError as error:
        raise SpdlError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def read_xml(path: Path) -> ET.Element:
    try:
        return ET.fromstring(read_label_text(path).lstrip())
    except ET.ParseError as error:
        raise SpdlError(f"{path} is not valid XML: {error}.") from error


def xml_elements(path: Path) -> Iterator[ET.Element]:
    """Each element once it is complete, so that a large file's elements can be cleared."""
    text = read_label_text(path).lstrip()
    parser: Any = ET.XMLPullParser()
    try:
        for start in range(0, len(text), _XML_CHUNK):
            parser.feed(text[start : start + _XML_CHUNK])
            yield from (element for _, element in parser.read_events())
        parser.close()
        yield from (element for _, element in parser.read_events())
    except ET.ParseError as error:
        raise SpdlError(f"{path} is not valid XML: {error}.") from error


@contextmanager
def expecting(path: Path, what: str, advice: str = "") -> Iterator[None]:
    """Turn the errors of walking a document that lacks the expected structure into a message."""
    try:
        yield
    except RecursionError as error:
        raise SpdlError(f"{path} is nested too deeply to be a label file.") from error
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        cause = "a key or an id is missing" if isinstance(error, KeyError) else "a value is amiss"
        message = f"{path} is not a whole {what}: {cause} ({str(error)[:100]}). {advice}"
        raise SpdlError(message.strip()) from error
