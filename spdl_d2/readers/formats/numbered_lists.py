"""Lists that give each image the numbers of its classes: text files, and FiftyOne's labels.json."""

import re
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ..names import image_id
from .documents import expecting, read_label_text
from .labels import Label, Labels, flagged
from .shapes import shape_if_given
from .yolo import names_beside

_LINE = re.compile(r"(.+?\.\w{3,4})((?:\s+\d{1,6}(?:,\d{1,6})*)*)")


def _parse(line: str) -> tuple[str, list[int]] | None:
    found = _LINE.fullmatch(line.strip())
    if not found or image_id(found[1]) == found[1]:
        return None
    return found[1], list(map(int, found[2].replace(",", " ").split()))


def is_numbered_list(path: Path) -> bool:
    """Whether its lines are like "images/1.jpg 0 3"."""
    if path.suffix.lower() not in (".txt", ".lst", ".list"):
        return False
    rows = [
        _parse(line) for line in read_label_text(path)[:20_000].splitlines()[:50] if line.strip()
    ]
    return all(rows) and any(row[1] for row in rows if row)


def read_numbered_list(path: Path) -> Labels:
    """The numbers are the lines of a list of classes beside it, or else a 0 or 1 for each class."""
    rows = []
    for number, line in enumerate(read_label_text(path).splitlines(), 1):
        if line.strip():
            if not (row := _parse(line)):
                raise SpdlError(f"{path}, line {number} is not an image and its classes' numbers.")
            rows.append(row)
    names, widths = names_beside(path.parent), {len(numbers) for _, numbers in rows}
    used = {number for _, numbers in rows for number in numbers}
    if len(widths) == 1 and min(widths) > 1 and used <= {0, 1}:
        rows = [(file, [x for x, is_set in enumerate(flags) if is_set]) for file, flags in rows]
        used = set(range(min(widths)))
    elif 0 not in used and len(names) in used:  # They count from 1.
        names = {number + 1: name for number, name in names.items()}
    if not used <= names.keys() and (names or max(widths) > 1):
        raise SpdlError(
            f"{path} has numbers up to {max(used)}. If they stand for classes, put a classes.txt "
            "beside it with a name on each line. If they are boxes, make it a table with a header."
        )
    labels = Labels(path, "list", classes=list(names.values()))
    for file, numbers in rows:
        labels.add(file, [Label(names.get(number, str(number))) for number in numbers])
    return labels


def is_fiftyone(content: dict[str, Any]) -> bool:
    return isinstance(content.get("labels"), dict) and content.keys() <= {"labels", "classes"}


def read_fiftyone(path: Path, content: dict[str, Any]) -> Labels:
    """An image has a class's number or name, an object with one, a list of those, or null."""
    with expecting(path, "FiftyOne file"):
        labels = Labels(path, "FiftyOne", classes=list(map(str, content.get("classes") or ())))

        def label(item: Any) -> Label:
            item = item if isinstance(item, dict) else {"label": item}
            name = item["label"]
            name = labels.classes[name] if isinstance(name, int) and labels.classes else str(name)
            shape = shape_if_given("xywh", item.get("bounding_box"), full_size=1)
            return flagged(Label(name, shape), item.get("attributes") or {})

        for image, found in content["labels"].items():
            if found is not None:
                labels.add(image, map(label, found if isinstance(found, list) else [found]))
    return labels
