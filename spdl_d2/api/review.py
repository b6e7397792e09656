"""`spdl review`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..review.server import HOST, open_server
from ..review.workspace import Workspace
from ..runs.folder import RunFolder
from .train import retrain


def serve_review(
    run: str | os.PathLike[str],
    port: int | None = None,
    *,
    images: str | os.PathLike[str] | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the page for correcting a run's boxes and retraining it, until Ctrl-C.

    Args:
        run: the folder of a finished run.
        port: the port on 127.0.0.1. By default 8642 or, if that is in use, any free one.
        images: the folder that holds the training images now, if they have moved.
        on_ready: is called with the page's address once it can be opened.
    """
    moved_to = Path(images) if images else None
    workspace = Workspace(RunFolder(Path(run)), partial(retrain, images=moved_to), moved_to)
    with open_server(workspace, port) as server:
        on_ready(f"http://{HOST}:{server.port}/")
        server.serve_forever()
