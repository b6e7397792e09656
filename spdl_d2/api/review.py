"""`spdl review`."""

import os
from collections.abc import Callable
from pathlib import Path

from ..review.server import open_server
from ..review.using import Writers
from ..review.workspace import Workspace
from ..runs.run import Run
from .export import export_onnx
from .label import label
from .report import write_report


def page_writers(run: Run, images: Path | None = None) -> Writers:
    return Writers(
        labels=lambda out, format: label(run.path, out, format=format, images=images),
        onnx=lambda out, small: export_onnx(run.path, out, images=images, small=small).verdict(),
        report=lambda out: write_report(run.path, out=out, images=images),
    )


def serve_review(
    run: str | os.PathLike[str],
    port: int | None = None,
    *,
    images: str | os.PathLike[str] | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the page for correcting a run's boxes and retraining it, until Ctrl-C.

    Args:
        run: the folder of a finished run. The page shows its current model, and can change that.
        port: the port on 127.0.0.1. By default 8642 or, if that is in use, any free one.
        images: the folder that holds the training images now, if they have moved.
        on_ready: is called with the page's address, which holds its token, once it can be opened.
    """
    whole, moved_to = Run(run), Path(images) if images else None
    workspace = Workspace(whole, moved_to)
    with open_server(workspace, page_writers(whole, moved_to), port) as (server, address):
        on_ready(address)
        server.serve_forever()
