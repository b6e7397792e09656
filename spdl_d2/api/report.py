"""`spdl report`."""

import os
from pathlib import Path

from ..errors import SpdlError
from ..report.page import render_report
from ..runs.folder import ModelFolder
from ..runs.run import open_model
from ..utils.files import read_bytes, write_text

_REPORT_TITLE = b"spdl_d2 report</title>"


def write_report(
    run: str | os.PathLike[str],
    *,
    model: int | None = None,
    out: str | os.PathLike[str] | None = None,
    images: str | os.PathLike[str] | None = None,
) -> Path:
    """Write the report on a finished run as one page, and return its path.

    Args:
        run: the folder of a finished run.
        model: the number of one of its models. By default the current one.
        out: the file to write, or a folder for it. By default `report.html` in the run's folder.
        images: the folder that holds the training images now, if they have moved.
    """
    folder = open_model(run, model)
    path = ModelFolder(Path(run)).report_file
    if out is not None:
        is_page = Path(out).suffix.lower() in (".html", ".htm") and not Path(out).is_dir()
        path = Path(out) if is_page else Path(out, path.name)
    if os.path.lexists(path) and _REPORT_TITLE not in read_bytes(path):
        raise SpdlError(f"{path} exists, and is not a report of spdl_d2. Choose another --out.")
    write_text(path, render_report(folder, Path(images) if images else None))
    return path
