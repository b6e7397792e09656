"""Making a folder that of a new training, without losing anything that lies in it."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from detectron2.config import CfgNode

from .. import __version__
from ..errors import SpdlError
from ..utils.files import read_text, write_text
from .folder import ModelFolder
from .folder.names import CLASSIFIER, CONFIG, EARLIER, LASTING_FILES, RUN, WORKING_FILES

logger = logging.getLogger(__name__)


def _is_run(folder: ModelFolder) -> bool:
    """Other programs write a run.json too."""
    try:
        folder.inputs()
    except SpdlError:
        return False
    return True


def _is_dump_of(path: Path, cfg: CfgNode) -> bool:
    """Whether it only repeats `cfg`, as the file that Detectron2's `default_setup` writes does."""
    texts = read_text(path), cfg.dump()
    # The trainer takes the number of classes from the images.
    theirs, ours = ([x for x in text.splitlines() if "NUM_CLASSES" not in x] for text in texts)
    return theirs == ours


def _set_aside(folder: ModelFolder, names: Sequence[str]) -> None:
    place = next(x for n in count(1) if not (x := folder.path / EARLIER / str(n)).exists())
    place.mkdir(parents=True)
    for name in sorted(names, key=RUN.__eq__):  # Until run.json goes, a second try goes on.
        (folder.path / name).rename(place / name)
    logger.warning(f"{folder.path} held a run without its weights. That run is now in {place}.")


def begin(folder: ModelFolder, cfg: CfgNode, inputs: Mapping[str, str]) -> None:
    """`folder` must hold nothing to resume. What an attempt left goes, or is set aside."""
    names = [x for x in (*WORKING_FILES, *LASTING_FILES) if os.path.lexists(folder.path / x)]
    if not _is_run(folder):
        if foreign := [x for x in names if x != CONFIG or not _is_dump_of(folder.path / x, cfg)]:
            raise SpdlError(
                f"{folder.path} is not a run folder, and its {foreign[0]} would be overwritten. "
                "Choose another folder."
            )
    elif set(names) & set(LASTING_FILES):
        _set_aside(folder, names)
    else:  # The classifier's checkpoint says itself what it was made from.
        for path in (folder.path / x for x in names if x not in (RUN, CLASSIFIER)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    folder.remove_partial_files()
    write_text(folder.path / CONFIG, cfg.dump())
    folder.write(RUN, {"release": __version__, "inputs": dict(inputs)}, indent=1)
