"""Whether a folder holds the run that a config asks for, so that it may be resumed."""

from typing import Any

from detectron2.config import CfgNode

from .. import __version__
from ..config_files import flatten, load_config
from ..errors import SpdlError
from ..utils.files import value_digest, write_text
from .folder import CHECKPOINT, FINAL_MODEL, FIRST_BOXES, INIT_MODEL, SETTINGS, ModelFolder

_OUTPUTS = (
    *(FINAL_MODEL, INIT_MODEL, CHECKPOINT, FIRST_BOXES, SETTINGS, "results.json", "metrics.json"),
    *("labels.json", "samples.json", "classes.json", "pictures.json", "report.html"),
    "validation.json",
)
# What these change, if anything, is a matter of place and speed. Where they name a file, the
# file's content is among the run's inputs.
_FREE_KEYS = {
    *("OUTPUT_DIR", "MODEL.DEVICE", "MODEL.WEIGHTS", "DATALOADER.NUM_WORKERS"),
    *("DATASETS.PROPOSAL_FILES_TRAIN", "DATASETS.PROPOSAL_FILES_TEST", "SOLVER.CHECKPOINT_PERIOD"),
    *("SPDL.CACHE_LIMIT_GB", "SPDL.INIT.FROM_RUN", "SPDL.CONTINUE.RUN", "SPDL.CONTINUE.MODEL"),
    "SPDL.SCORE_EVERY_STAGE",
    *("SPDL.BACKBONE.WEIGHTS", "SPDL.BACKBONE.REVISION", "SPDL.BACKBONE.ARCHITECTURE"),
}
# The shipped configs whose values a release may improve. The others inherit from these.
_RECIPES = ("default", "demo", "sp_voc07", "disc_voc07")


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


def begun_by(run: ModelFolder) -> str | None:
    """The release that began the run in this folder; None if there is nothing to resume."""
    if not (run.has("run.json") and run.has_progress()):
        return None
    return run.read("run.json").get("release", "0.1.0")


def settings_of_earlier_release(run: ModelFolder, cfg: CfgNode) -> dict[str, Any]:
    """The run's own values for the keys where only the shipped configs have changed since.

    With them, the command that began a run also resumes it after an upgrade.
    """
    if begun_by(run) in (None, __version__):
        return {}
    recipes = [dict(flatten(load_config(name))) for name in _RECIPES]
    return {
        key: stored
        for key, (stored, value) in _differences(run, cfg).items()
        if not key.startswith(("DATASETS.TRAIN", "DATASETS.TEST", "MODEL.ROI_HEADS.NUM_CLASSES"))
        and any(recipe.get(key) == value for recipe in recipes)
    }


def claim(run: ModelFolder, cfg: CfgNode, inputs: dict[str, str]) -> None:
    """Refuse a folder whose results came from other settings or `inputs`; else record ours."""
    foreign = [] if run.has("run.json") else list(filter(run.has, _OUTPUTS))
    if foreign:
        raise SpdlError(
            f"{run.path} is not a run folder, and its {foreign[0]} would be overwritten. "
            "Choose another folder."
        )
    for place in (".", "pseudo_boxes", "top_boxes"):
        for partial in (run.path / place).glob(".*.partial"):
            partial.unlink()
    if not run.has_progress():
        for name in _OUTPUTS:  # Of an attempt that cannot be continued.
            (run.path / name).unlink(missing_ok=True)
        write_text(run.path / "config.yaml", cfg.dump())
        run.write("run.json", {"release": __version__, "inputs": inputs}, indent=1)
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
