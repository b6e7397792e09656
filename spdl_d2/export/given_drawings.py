"""The boxes that a user gave, drawn on their images, to show how they were read."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import SpdlError
from ..inference.draw import draw_boxes
from ..readers.images import find_white_level, read_image
from ..structures.records import ImageRecord
from ..utils.files import value_digest
from ..utils.threads import map_threads
from .folder import ExportFolder
from .images import DRAWINGS, drawing_file
from .names import Stems

_MARK = ".spdl-checked"  # Tells these drawings from an export, which they must not replace.


def draw_given_boxes(records: Sequence[ImageRecord], classes: Sequence[str], out: Path) -> int:
    """Save a JPEG of each fully boxed image in place of earlier drawings. Returns their number."""
    boxed = {record.name: record for record in records if record.verified is not None}
    stems, white_level = Stems(boxed), find_white_level([x.file_name for x in records])
    files = {name: drawing_file(name, stems[name]).removeprefix(f"{DRAWINGS}/") for name in boxed}
    folder = ExportFolder(out)

    def draw(record: ImageRecord) -> None:
        assert record.verified is not None
        rgb = read_image(record.file_name, white_level=white_level)
        with folder.open(files[record.name]) as file:
            draw_boxes(rgb, record.verified, classes).save(file, "JPEG", quality=90)

    try:
        with folder:
            if (earlier := folder.earlier_files()) and _MARK not in earlier:
                raise SpdlError(f"{out} holds an export. Choose another --draw.")
            for file in files.values():
                folder.require_free(file)
            with folder.replacing(value_digest(files)):
                folder.write_text(_MARK, "")
                list(map_threads(draw, list(boxed.values()), "Drawing boxes"))
    except SpdlError as error:  # The folder's advice names the flag of the other commands.
        raise SpdlError(str(error).replace(" --out", " --draw")) from error
    return len(boxed)
