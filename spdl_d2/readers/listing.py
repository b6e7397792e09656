"""The user's own files in a folder: no litter, no thumbnails, and nothing that spdl wrote."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import SpdlError
from .receipts import Receipts, read_receipt

DRAWINGS_MARK = ".spdl-drawn"
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts"}
    | {".wmv", ".asf", ".flv", ".ogv", ".3gp"}
)
_RUN_FILES = ("run.json", "config.yaml")
# Of archivers, network drives (Synology, QNAP), Windows and photo tools; in lower case.
_LITTER_FOLDERS = {
    *("__macosx", "@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),
    *("@__thumb", "$recycle.bin", "recycler", "system volume information", "lost+found"),
    *("thumbnails", "_thumbnails", "_thumbs", "__thumbs", "captureone", "_vti_cnf"),
}
_LITTER_ENDINGS = (".lrdata", ".lrcat-data")  # Lightroom's previews.
_PERHAPS_THUMBNAILS = {"thumbs", "thumb", "thumbnail", "previews"}  # Or else a class.


@dataclass
class Listing:
    """`files` are sorted paths relative to `root`. `passed_over` gives a reason for each folder."""

    root: Path
    files: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)

    def paths(self, *suffixes: str) -> list[Path]:
        return [self.root / name for name in self.files if name.lower().endswith(suffixes)]

    def notes(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for folder, reason in sorted(self.passed_over.items()):
            by_reason.setdefault(reason, []).append(folder)
        return [
            f"Passed over {reason}: {', '.join(folders[:3])}{', ...' if folders[3:] else ''}."
            for reason, folders in by_reason.items()
        ]


def _exported_files(folder: Path) -> set[str] | None:
    """The absolute paths in a folder's receipt. None if it has one that does not say."""
    receipt = read_receipt(folder)
    return None if receipt is None else {os.path.abspath(folder / name) for name in receipt}


def _holds_thumbnails(folder: Path, beside: set[str]) -> bool:
    name = folder.name.lower()
    if name in _PERHAPS_THUMBNAILS:  # They lie next to the files that they are made from.
        suffixes = {os.path.splitext(file)[1].lower() for file in beside} - {""}
        return any(os.path.splitext(file)[1].lower() in suffixes for file in os.listdir(folder))
    return name in _LITTER_FOLDERS or name.endswith(_LITTER_ENDINGS)


def _walk(
    listing: Listing, prefix: str, exported: set[str], ancestors: frozenset[Path]
) -> Iterator[str]:
    folder = listing.root / prefix
    if folder.resolve() in ancestors:  # A link back up the tree.
        return
    entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    names = {entry.name for entry in entries}
    for entry in entries:
        name, path = prefix + entry.name, folder / entry.name
        if not os.path.isdir(entry):
            if exported and os.path.abspath(entry) in exported:
                listing.passed_over[name.partition("/")[0]] = "spdl's own exports"
            else:
                yield name
            continue
        try:
            if _holds_thumbnails(path, names):
                listing.passed_over[name] = "thumbnails and system folders"
            elif all((path / file).is_file() for file in _RUN_FILES):
                listing.passed_over[name] = "run folders"
            elif (path / DRAWINGS_MARK).exists() or (more := _exported_files(path)) is None:
                listing.passed_over[name] = "spdl's own exports"
            else:
                within = exported | more if more else exported
                yield from _walk(listing, f"{name}/", within, ancestors | {folder.resolve()})
        except PermissionError:
            listing.passed_over[name] = "folders that you may not read"


def list_folder(root: Path, *, named: bool = False) -> Listing:
    """List the files at any depth.

    Args:
        root: the folder.
        named: the user asked for this very folder, so its files count even if it is an export
            or part of one. Exports further down are passed over all the same.
    """
    listing, exported = Listing(root), set()
    absolute = Path(os.path.abspath(root))
    try:
        for folder in () if named else (absolute, *absolute.parents):
            exported |= _exported_files(folder) or set()
        listing.files = sorted(_walk(listing, "", exported, frozenset()))
    except OSError as error:
        raise SpdlError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return listing


def is_exported(path: Path) -> bool:
    """Whether an export wrote this file."""
    return Receipts().lists(path)
