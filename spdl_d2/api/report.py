"""`spdl report`."""

import os
from pathlib import Path

from ..report.page import render_report
from ..runs.folder import RunFolder
from ..utils.files import write_text


def write_report(
    run: str | os.PathLike[str], *, images: str | os.PathLike[str] | None = None
) -> Path:
    """Write `report.html` into a finished run's folder, and return its path.

    Args:
        run: the folder of a finished run.
        images: the folder that holds the training images now, if they have moved.
    """
    folder = RunFolder(Path(run))
    folder.require_finished()
    path = folder.path / "report.html"
    write_text(path, render_report(folder, Path(images) if images else None))
    return path
