"""Pictures of kinds that are not read, such as DICOM and RAW. None vanishes without a word."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from ..errors import SpdlError
from .formats.folders import read_folders
from .formats.labels import Skipped
from .formats.options import TagOptions
from .listing import Listing
from .names import class_key, image_id, quoted

_SUFFIXES = {
    "DICOM": "dcm dicom ima",
    "RAW": "raw dng cr2 cr3 crw nef nrw arw srf raf orf rw2 pef srw 3fr iiq",
    "": "jp2 j2k jxl psd tga exr svg fits nii mha nrrd svs ndpi czi nd2 lif",
}
_KINDS = {x: kind or x.upper() for kind, suffixes in _SUFFIXES.items() for x in suffixes.split()}
_NAMED_FOR_A_KIND = re.compile(r"\b(raw|dicom|original)s?\b")


def _kind(listing: Listing, name: str) -> str | None:
    suffix = os.path.splitext(name.lower().removesuffix(".gz"))[1][1:]
    if (not suffix or suffix.isdecimal()) and (path := listing.root / name).is_file():
        with suppress(OSError), open(path, "rb") as file:  # Scanners give no extension.
            return "DICOM" if file.read(132)[128:] == b"DICM" else None
    return _KINDS.get(suffix)


def unread_files(listing: Listing, images: Sequence[str]) -> Skipped:
    """Those that have no readable twin among `images`, as a camera's RAW files often do."""
    twins = set(map(image_id, images))
    return [
        {"file": name, "reason": f"{kind} files are not read; convert it to JPEG, PNG or TIFF"}
        for name in listing.files
        if os.path.splitext(name)[0] not in twins and (kind := _kind(listing, name))
    ]


def refuse_lost_classes(
    listing: Listing, unread: Skipped, images: Collection[str], options: TagOptions
) -> None:
    """Raises SpdlError if the folder of a class holds nothing but `unread` files."""
    by_folder, _ = read_folders(listing.root, [*images, *(x["file"] for x in unread)], options)
    classes = {name: class_key(found[0].name) for name, found in by_folder.images.items()}
    readable = {classes.get(name) for name in images}
    for item in unread:
        key = classes.get(item["file"])
        if key and key not in readable and not _NAMED_FOR_A_KIND.search(key):
            raise SpdlError(
                f"No image of {quoted([key])} in {listing.root} can be read. {item['file']}: "
                f"{item['reason']}. If the folder is no class, move it elsewhere."
            )
