"""The frames of a run's videos. They are its training images, so they lie in its own folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import SpdlError
from ..utils.files import file_digest
from .folder import ModelFolder
from .folder.names import RUN, VIDEO_FRAMES


@contextmanager
def frames_folder(run: ModelFolder) -> Iterator[Path]:
    """Where to put them. If the training is refused, those that it brought are taken away."""

    def state() -> str:
        return file_digest(run.path / RUN) if run.has(RUN) else ""

    folder = run.path / VIDEO_FRAMES
    before, kept = state(), {*folder.parent.glob(VIDEO_FRAMES), *folder.glob("*")}
    try:
        yield folder
    except SpdlError:
        if state() == before:
            for path in {folder, *folder.glob("*")} - kept:
                shutil.rmtree(path, ignore_errors=True)
        raise
