"""The VGG Image Annotator (VIA), versions 1 and 2: a project, or its JSON or CSV export."""

import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from ...errors import SpdlError
from ..names import quoted
from . import headings
from .documents import expecting
from .labels import BOX_FLAGS, Label, Labels, Request, flagged
from .options import as_names
from .shapes import LINE, POINT, Shape, in_degrees, unread

Entry = dict[str, Any]  # An image's "filename", "file_attributes" and "regions".
_KIND = "VIA file"


def is_via(content: dict[Any, Any]) -> bool:
    first = next(iter(content.values()), None)
    is_export = isinstance(first, dict) and {"filename", "regions"} <= first.keys()
    return is_export or "_via_img_metadata" in content or {"file", "view"} <= content.keys()


def is_via_table(columns: Collection[str]) -> bool:
    return "region_shape_attributes" in columns


def _shape(place: dict[str, Any]) -> Shape:
    def values(*keys: str) -> list[Any]:
        return [place[key] for key in keys]

    match kind := place.get("name"):
        case "rect":
            return Shape("xywh", values("x", "y", "width", "height"))
        case "circle":
            return Shape("ellipse", values("cx", "cy", "r", "r"))
        case "ellipse":
            return Shape(
                "ellipse", values("cx", "cy", "rx", "ry"), None, in_degrees(place.get("theta"))
            )
        case "polygon":
            points = zip(*values("all_points_x", "all_points_y"), strict=True)
            return Shape("points", [number for point in points for number in point])
    return {"point": POINT, "polyline": LINE}.get(
        str(kind), unread(f"a shape of the kind '{kind}'")
    )


def _names(value: Any) -> list[str]:
    """A checkbox's value is an object, and any other's is text."""
    names = [x for x, is_set in value.items() if is_set] if isinstance(value, dict) else [value]
    return [str(name) for name in names if name is not None and str(name).strip()]


def _regions(entry: Entry) -> list[dict[str, Any]]:
    regions = entry["regions"]
    return list(regions.values()) if isinstance(regions, dict) else regions


def _choose_attributes(path: Path, entries: Sequence[Entry], request: Request) -> list[str]:
    """Those that hold the classes: the regions' if there are any regions, and else the files'."""
    of_regions = [x.get("region_attributes", {}) for entry in entries for x in _regions(entry)]
    of_files = [entry.get("file_attributes", {}) for entry in entries]

    def filled(attributes: Iterable[dict[str, Any]]) -> list[str]:
        return list(dict.fromkeys(key for x in attributes for key in x if _names(x[key])))

    if chosen := as_names(request.options.tag_column):
        if absent := set(chosen) - set(names := filled(of_regions + of_files)):
            raise SpdlError(
                f"{path} has no VIA attribute {quoted(absent)}. It has {quoted(names)}."
            )
        return chosen
    names = [x for x in filled(of_regions or of_files) if headings.plain(x) not in BOX_FLAGS]
    likely = list(filter(headings.suggests_tags, names)) or names
    if not likely:
        raise SpdlError(f"{path} is a VIA file with no classes. Give each region an attribute.")
    if likely[1:]:
        raise SpdlError(
            f"{path} is a VIA file in which any of {quoted(likely)} could be the class. Give it as "
            f"--tags{' too' if request.for_boxes else ''}, with --tag-column {quote(likely[0])}."
        )
    return likely


def _read_entries(path: Path, entries: Sequence[Entry], request: Request) -> Labels:
    labels, keys = Labels(path, "VIA"), _choose_attributes(path, entries, request)

    def classes(attributes: dict[str, Any]) -> list[str]:
        return [name for key in keys for name in _names(attributes.get(key))]

    for entry in entries:
        image = str(entry["filename"])
        labels.add(image, map(Label, classes(entry.get("file_attributes", {}))))
        for region in _regions(entry):
            shape, attributes = _shape(region["shape_attributes"]), region["region_attributes"]
            labels.add(
                image, [flagged(Label(x, shape), attributes) for x in classes(attributes) or [""]]
            )
    labels.notes.append(f"Attributes used: {quoted(keys)}.")
    labels.mark_unseen()
    return labels


def read_via(path: Path, content: dict[Any, Any], request: Request) -> Labels:
    if {"file", "view"} <= content.keys():
        raise SpdlError(f"{path} is a project of VIA 3, which is not read. Convert it to COCO.")
    with expecting(path, _KIND):
        return _read_entries(
            path, list(content.get("_via_img_metadata", content).values()), request
        )


def read_via_table(path: Path, rows: Iterable[dict[str, str]], request: Request) -> Labels:
    """A row for each region, and one for each image that has none. The cells hold JSON."""

    def entry(row: dict[str, str]) -> Entry:
        keys = ("file_attributes", "region_shape_attributes", "region_attributes")
        of_file, place, of_region = (json.loads(row[key] or "{}") for key in keys)
        regions = [{"shape_attributes": place, "region_attributes": of_region}] if place else []
        name = row.get("#filename") or row["filename"]
        return {"filename": name, "file_attributes": of_file, "regions": regions}

    with expecting(path, _KIND):
        return _read_entries(path, list(map(entry, rows)), request)
