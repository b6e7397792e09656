"""Camtrap DP: observations.csv says what was seen, and media.csv in which file."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ..names import quoted
from .documents import expecting
from .labels import MAX_MISSING_NAMED, Label, Labels, Request
from .options import TagOptions, as_names
from .rows import Table, read_delimited
from .shapes import NO_COORDINATES, shape_if_given

Record = dict[str, str]
_MISSING = ("", "NA", "NaN", "nan")
_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")  # Fractions of the image.


def is_observations(columns: Collection[str]) -> bool:
    return "observationType" in columns and ("mediaID" in columns or "observationID" in columns)


def is_media(columns: Collection[str]) -> bool:
    return {"mediaID", "deploymentID", "filePath"} <= set(columns)


def package_tables(path: Path, package: dict[str, Any]) -> tuple[Path, Path]:
    """The observations and the media that a datapackage.json points to."""
    with expecting(path, "Camtrap DP package", "It needs the resources observations and media."):
        places = {item["name"]: item.get("path") for item in package["resources"]}
        return path.parent / places["observations"], path.parent / places["media"]


def _records(table: Table) -> Iterable[Record]:
    for record in table.records():
        yield {key: value for key, value in record.items() if value not in _MISSING}


def _label(observation: Record, column: str) -> Label | None:
    """None where nobody could say what the image shows, or nobody has looked."""
    kind = observation.get("observationType", "").lower()
    name = observation.get(column) or (kind if kind in ("human", "vehicle", "blank") else None)
    if kind in ("unknown", "unclassified") or not name:
        return None
    if kind == "blank":
        return Label(kind)
    shape = shape_if_given("xywh", [observation.get(key) for key in _BOX], 1)
    return Label(name, shape or NO_COORDINATES)


def _event_name(item: Record) -> str:
    """Of an observation or a medium; "" if it has none."""
    start = f"{item.get('deploymentID')}/{item['eventStart']}" if "eventStart" in item else ""
    return item.get("eventID") or item.get("sequenceID") or start


class _Events:
    """Finds the media of an event: by its id, or by its deployment and its span of time."""

    def __init__(self, media: Iterable[Record]) -> None:
        self._by_id: dict[str, list[str]] = defaultdict(list)
        self._by_time: dict[str, list[tuple[float, str]]] = defaultdict(list)
        for item in media:
            if event := item.get("eventID") or item.get("sequenceID"):
                self._by_id[event].append(item["mediaID"])
            if "timestamp" in item:
                time = datetime.fromisoformat(item["timestamp"]).timestamp()
                self._by_time[item.get("deploymentID", "")].append((time, item["mediaID"]))
        for timeline in self._by_time.values():
            timeline.sort()

    def media_of(self, observation: Record) -> list[str]:
        event = observation.get("eventID") or observation.get("sequenceID")
        if event in self._by_id or not {"eventStart", "eventEnd"} <= observation.keys():
            return self._by_id.get(event or "", [])
        timeline = self._by_time.get(observation.get("deploymentID", ""), [])
        start, end = (datetime.fromisoformat(observation[x]) for x in ("eventStart", "eventEnd"))
        first = bisect_left(timeline, start.timestamp(), key=lambda item: item[0])
        last = bisect_right(timeline, end.timestamp(), key=lambda item: item[0])
        return [media_id for _, media_id in timeline[first:last]]


def _file_name(item: Record, request: Request) -> str:
    """The path may be an address that says nothing, and the name may recur at other cameras."""
    path, name = item.get("filePath", ""), item.get("fileName", "")
    names = [path, f"{item.get('deploymentID')}/{name}", name] if name else [path]
    return next((x for x in names if len(request.index.find(x)) == 1), name or path)


def _read_media(path: Path, request: Request) -> dict[str, Record]:
    if not path.is_file():
        raise SpdlError(f"Camtrap DP names its images in {path}, which is missing.")
    media: dict[str, Record] = {}
    for item in _records(read_delimited(path, TagOptions(image_column="mediaID"))):
        names = item.get("filePath", ""), item.get("fileName", "")
        is_wanted = len(media) < MAX_MISSING_NAMED or any(map(request.index.may_find, names))
        if is_wanted and item.get("fileMediatype", "image").startswith(("image", "video")):
            media[item["mediaID"]] = item
    return media


def read_camtrap_dp(observations: Table, media_path: Path, request: Request) -> Labels:
    """An observation of the image itself overrules those of its event."""
    path = observations.path
    column = (as_names(request.options.tag_column) or ["scientificName"])[0]
    if column not in observations.header:
        raise SpdlError(
            f"{path} has no column '{column}'. It has {quoted(observations.header, 30)}."
        )
    own: dict[str, list[Label | None]] = defaultdict(list)
    of_event: dict[str, list[Label | None]] = defaultdict(list)
    with expecting(path, "Camtrap DP package"):
        media = _read_media(media_path, request)
        events = _Events(media.values())
        event_of = {media_id: _event_name(item) for media_id, item in media.items()}
        for observation in _records(observations):
            media_id = observation.get("mediaID")
            if media_id and observation.get("observationLevel") != "event":
                own[media_id].append(_label(observation, column))
                event_of[media_id] = event_of.get(media_id) or _event_name(observation)
                continue
            for member in events.media_of(observation) or filter(None, [media_id]):
                of_event[member].append(_label(observation, column))
                event_of[member] = _event_name(observation) or event_of.get(member, "")
    labels = Labels(path, "camtrap dp", files=[path, media_path])
    unknown = 0
    for media_id, item in media.items():
        found = own.get(media_id) or of_event.get(media_id, [])
        if None in found:  # It shows something that has no name, so its tags would be partial.
            unknown += 1
        elif found:
            labels.add(name := _file_name(item, request), filter(None, found))
            if event := event_of[media_id]:
                labels.groups[name] = event
                labels.shared.update([] if media_id in own else [name])
    labels.notes.append(
        f"Columns used: '{column}' (tags), 'observationType' (blank, human, vehicle), and "
        f"'mediaID', which {media_path} gives a file for. The others are not used."
    )
    if unknown:
        labels.notes.append(f"{unknown} unknown or unclassified image(s) are left out.")
    return labels
