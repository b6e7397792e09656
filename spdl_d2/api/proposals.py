"""`spdl proposals`: Selective Search over a folder, in Detectron2's proposal format."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..data.proposals import SearchedProposals
from ..errors import SpdlError
from ..proposals import files
from ..readers.folder import list_images, open_images
from ..utils.cache import Cache
from ..utils.threads import map_threads


@dataclass(frozen=True)
class ProposalsResult:
    """The file, how many images it covers, and the "file" and "reason" of each one it does not."""

    out: Path
    images: int
    skipped: list[dict[str, str]]


def write_proposals(images: str | os.PathLike[str], out: str | os.PathLike[str]) -> ProposalsResult:
    """Run Selective Search on each image of a folder, and write the boxes, best first.

    Args:
        images: a folder. An image's id is its relative path without the extension.
        out: the file to write, ending in `.pkl`.
    """
    root, out = Path(images), Path(out)
    if out.suffix != ".pkl":
        raise SpdlError(f"--out is {out}; it must end in .pkl.")
    if out.is_dir():
        raise SpdlError(f"Cannot write {out}: it is a folder. Give --out a file.")
    if out.exists() and not files.is_our_file(out):
        raise SpdlError(f"{out} exists, and spdl_d2 did not write it. Choose another --out.")
    records, skipped = open_images(root, list_images(root))
    if not records:
        first = f"{skipped[0]['file']}: {skipped[0]['reason']}"
        raise SpdlError(f"None of the images in {root} can be read, such as {first}.")
    found = map_threads(SearchedProposals(Cache()), records, "Proposals")
    ids = [str(record.image_id) for record in records]
    files.write_proposals(out, dict(zip(ids, found, strict=True)))
    return ProposalsResult(out, len(records), skipped)
