"""A run's config.yaml that was merged by hand, as for Detectron2's `DefaultPredictor`."""

from pathlib import Path

from detectron2.config import CfgNode

from ..config_files import apply_settings, default_config, flatten, read_config_values
from .folder import CONFIG, FINAL_MODEL, ModelFolder
from .migrations import FORMAT


def complete_config(cfg: CfgNode) -> None:
    """Give `cfg` what the config.yaml of an earlier format lacks, if it was read from one.

    That is the resolution that the run chose, and its values for the keys that came later. A key
    that the user has set since is left alone.
    """
    weights = Path(cfg.MODEL.WEIGHTS)
    model = ModelFolder(weights.parent)
    if weights.name != FINAL_MODEL or not model.has(CONFIG) or model.stored_format() == FORMAT:
        return
    as_merged = dict(flatten(default_config())) | read_config_values(model.path / CONFIG)
    if as_merged["OUTPUT_DIR"] != cfg.OUTPUT_DIR:  # Another training, which starts from these.
        return
    given, own = dict(flatten(cfg)), dict(flatten(model.config()))
    lacking = {
        key: repr(value)
        for key, value in own.items()
        if key in given and value != given[key] == as_merged[key] and key != "MODEL.DEVICE"
    }
    was_frozen = cfg.is_frozen()
    cfg.defrost()
    apply_settings(cfg, lacking)
    if was_frozen:
        cfg.freeze()
