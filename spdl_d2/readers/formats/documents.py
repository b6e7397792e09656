"""Label files as text, JSON, YAML or XML, within a limit on their size."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lxml import etree

from ...errors import SpdlError
from ...utils.files import read_bytes, read_text

MAX_FILE_MB = 500  # COCO's largest file, instances_train2017.json, is just under it.
_MAX_YAML_MB = 1  # PyYAML takes seconds for each megabyte, and 2,000 class names need far less.
_XML_OPTIONS = {"remove_comments": True, "remove_pis": True, "resolve_entities": "internal"}
Element = Any  # Of lxml, which unlike Python's own parser knows encodings such as GBK.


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


def _xml_bytes(path: Path) -> bytes:
    check_size(path)
    return read_bytes(path).lstrip()


def _not_xml(path: Path, error: SyntaxError) -> SpdlError:
    advice = " Save it as UTF-8." if "encod" in error.msg.lower() else ""
    return SpdlError(f"{path} is not valid XML: {' '.join(error.msg.split())}.{advice}")


def parse_xml(data: bytes) -> Element:
    """Raises SyntaxError if it is not valid."""
    return etree.fromstring(data, etree.XMLParser(**_XML_OPTIONS))


def read_xml(path: Path) -> Element:
    try:
        return parse_xml(_xml_bytes(path))
    except SyntaxError as error:
        raise _not_xml(path, error) from error


def xml_elements(path: Path, *names: str) -> Iterator[Element]:
    """Each element of those names, in any namespace. It is cleared once the next is asked for."""
    source, tags = io.BytesIO(_xml_bytes(path)), [f"{{*}}{name}" for name in names]
    try:
        for _, element in etree.iterparse(source, tag=tags, **_XML_OPTIONS):
            yield element
            element.clear()
    except SyntaxError as error:
        raise _not_xml(path, error) from error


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
