"""Writing an export without ever replacing annotations that someone else made."""

from collections.abc import Sequence
from pathlib import Path

from ..boxes import ScoredBoxes
from ..data.images import DRAWINGS_MARK, read_image
from ..data.records import ImageRecord
from ..errors import SpdlError
from ..utils.files import atomic_write, file_digest, read_json, write_json, write_text
from ..utils.threads import progress
from .draw import draw_boxes
from .formats import FORMATS

_RECEIPT = ".spdl-export"  # The digest of each file that an export wrote here.


def export_boxes(
    out: Path,
    format_name: str,
    records: Sequence[ImageRecord],
    found: Sequence[ScoredBoxes],
    classes: Sequence[str],
) -> None:
    files = FORMATS[format_name](records, found, classes)
    written = read_json(out / _RECEIPT) if (out / _RECEIPT).exists() else {}
    for name, text in files.items():
        path = out / name
        if (
            path.exists()
            and file_digest(path) != written.get(name)
            and path.read_bytes() != text.encode()
        ):
            raise SpdlError(
                f"{path} exists, and was written or edited by someone else. Choose another --out."
            )
    for name, text in files.items():
        with atomic_write(out / name, sync=False) as file:
            file.write(text.encode())
        written[name] = file_digest(out / name)
    write_json(out / _RECEIPT, written)


def export_drawings(
    out: Path, records: Sequence[ImageRecord], found: Sequence[ScoredBoxes], classes: Sequence[str]
) -> None:
    write_text(out / "drawn" / DRAWINGS_MARK, "")
    for record, boxes in progress(zip(records, found, strict=True), "Drawing", len(records)):
        name = record.name + ("" if record.name.endswith(".jpg") else ".jpg")
        with atomic_write(out / "drawn" / name, sync=False) as file:
            draw_boxes(read_image(record.file_name), boxes, classes).save(file, "JPEG", quality=90)
