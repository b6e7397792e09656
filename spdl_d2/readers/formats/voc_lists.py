"""The lists in VOC's ImageSets/Main: SPLIT.txt of ids, and CLASS_SPLIT.txt of ids and marks."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ...errors import SpdlError
from .documents import read_label_text
from .labels import Label, Labels, Request

_LIST_NAME = re.compile(r"(.+)_(train|trainval|val|test)")
_MARKED_ID = re.compile(r"(.*\S)\s+(-1|0|\+?1)")


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank. An id may hold spaces."""
    return [line.strip() for line in read_label_text(path).splitlines() if line.strip()]


def training_list(splits: Collection[str]) -> str | None:
    """VOC trains on trainval where test is held out, and otherwise holds out val."""
    preferred = ("trainval", "train") if "test" in splits else ("train", "trainval")
    return next((split for split in preferred if split in splits), None)


def is_class_list(path: Path) -> bool:
    if path.suffix.lower() != ".txt" or not _LIST_NAME.fullmatch(path.stem):
        return False
    first = read_label_text(path).lstrip().partition("\n")[0].strip()
    is_yolo_line = re.fullmatch(r"([\d.e+-]+\s+){4,}\S+", first)
    return bool(_MARKED_ID.fullmatch(first)) and not is_yolo_line


def read_class_lists(source: Path, files: Sequence[Path], request: Request) -> Labels:
    """1 is present, -1 absent, and 0 present only as objects that VOC calls difficult."""
    by_split: dict[str, list[Path]] = {}
    for path in files:
        by_split.setdefault(path.stem.rpartition("_")[2], []).append(path)
    wanted = request.options.split or training_list(by_split) or min(by_split)
    if wanted not in ("all", *by_split):
        raise SpdlError(f"{source} has lists for {', '.join(by_split)}, and none for '{wanted}'.")
    labels = Labels(source, "voc lists", split=wanted)
    labels.files = list(files) if wanted == "all" else by_split[wanted]
    for path in labels.files:
        name = path.stem.rpartition("_")[0]
        for line in read_lines(path):
            if not (marked := _MARKED_ID.fullmatch(line)):
                raise SpdlError(f"{path}: '{line[:60]}' is not an id followed by 1, 0 or -1.")
            image, mark = marked.groups()
            labels.add(image, [Label(name, difficult=mark == "0", present=mark != "-1")])
    labels.notes.append(
        f"The lists of '{wanted}' were read (there are: {', '.join(by_split)}; see --split). "
        "In them 1 gives a tag; -1 (absent) and 0 (difficult) do not."
    )
    return labels
