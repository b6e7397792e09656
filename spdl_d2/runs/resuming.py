"""Whether a folder holds the run that a config asks for, so that it may be resumed."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from .. import __version__
from ..config_files import flatten
from ..errors import SpdlError
from ..structures.records import TaggedSet
from ..utils.files import value_digest
from ..utils.passes import on_main_rank
from .beginning import begin
from .folder import ModelFolder
from .folder.names import VIDEO_FRAMES
from .migrations import as_format_1_read_them

# What these change, if anything, is a matter of place and speed. Where they name a file, the
# file's content is among the run's inputs.
_FREE_KEYS = {
    *("OUTPUT_DIR", "MODEL.DEVICE", "MODEL.WEIGHTS", "DATALOADER.NUM_WORKERS"),
    *("DATASETS.PROPOSAL_FILES_TRAIN", "DATASETS.PROPOSAL_FILES_TEST", "SOLVER.CHECKPOINT_PERIOD"),
    *("SPDL.CACHE_LIMIT_GB", "SPDL.INIT.FROM_RUN", "SPDL.CONTINUE.RUN", "SPDL.CONTINUE.MODEL"),
    "SPDL.SCORE_EVERY_STAGE",
    *("SPDL.BACKBONE.WEIGHTS", "SPDL.BACKBONE.REVISION", "SPDL.BACKBONE.ARCHITECTURE"),
}
# These follow from the images, so no default has a say in them.
_DATA_KEYS = ("DATASETS.TRAIN", "DATASETS.TEST", "MODEL.ROI_HEADS.NUM_CLASSES")

GROUPS_INPUT = "the groups of frames"  # Release 0.3 had none, and read no videos.


def _differences(run: ModelFolder, cfg: CfgNode) -> dict[str, tuple[Any, Any]]:
    """The keys that matter and differ, each with the run's value and the config's."""
    stored = dict(flatten(run.asked_config()))
    return {
        key: (stored[key], value)
        for key, value in flatten(cfg)
        if key in stored
        and key not in _FREE_KEYS
        and value_digest(value) != value_digest(stored[key])
    }


def _can_resume(run: ModelFolder) -> bool:
    return run.is_begun() and run.has_progress()


def own_settings(run: ModelFolder, cfg: CfgNode, chosen: Collection[str]) -> dict[str, Any]:
    """The values that a run keeps although `cfg` differs, since the defaults have changed.

    With them, the command that began a run also resumes it after an upgrade.

    Args:
        chosen: the keys that the user set. If one of them differs, `claim` refuses.
    """
    if not _can_resume(run) or run.release() == __version__:
        return {}
    fixed = {*chosen, *_DATA_KEYS}
    return {key: own for key, (own, _) in _differences(run, cfg).items() if key not in fixed}


def as_the_run_read_them(run: ModelFolder, images: TaggedSet) -> TaggedSet:
    """`images` in the form in which `run` began on them, if it did; else as they are."""

    def knew_no_groups() -> bool:
        return _can_resume(run) and GROUPS_INPUT not in run.inputs()

    if any(x.group for x in images.records) and on_main_rank(knew_no_groups):
        photos = (x for x in images.records if Path(x.file_name).parents[1].name != VIDEO_FRAMES)
        images = TaggedSet(
            images.classes, [replace(x, group="", shares_tags=False) for x in photos]
        )

    def format_1_digests() -> list[str]:
        return list(run.inputs().values()) if _can_resume(run) and run.stored_format() == 1 else []

    if not (digests := on_main_rank(format_1_digests)):
        return images
    return next((x for x in as_format_1_read_them(images) if x.digest() in digests), images)


def claim(run: ModelFolder, cfg: CfgNode, inputs: dict[str, str]) -> None:
    """Refuse a folder whose results came from other settings or `inputs`; else record ours."""
    if not _can_resume(run):
        begin(run, cfg, inputs)
        return
    stored = run.inputs()
    changes = [what for what, digest in inputs.items() if stored.get(what, "") != digest]
    changes += [
        f"{key} (was {before!r}, now {now!r})"
        for key, (before, now) in _differences(run, cfg).items()
    ]
    if changes:
        raise SpdlError(
            f"{run.path} holds a run that differs in: {'; '.join(changes)}. It was left as it is. "
            "Choose another output folder, with `spdl train --from` to start from this run; "
            "cached proposals and features are reused either way."
        )
    if not run.is_trained():
        run.remove_partial_files()
