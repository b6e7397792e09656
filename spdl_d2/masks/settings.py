"""Refusing mask settings that cannot work, before any time is spent."""

from detectron2.config import CfgNode

from ..errors import SpdlError
from .sam import find_weights

_COARSEST_STRIDE = 32


def check_mask_settings(cfg: CfgNode) -> None:
    """This also downloads the weights, so that a run cannot fail for them after its features."""
    options = cfg.SPDL.MASKS
    if options.INPUT_SIZE <= 0 or options.INPUT_SIZE % _COARSEST_STRIDE:
        raise SpdlError(
            f"SPDL.MASKS.INPUT_SIZE is {options.INPUT_SIZE}; it must be a multiple of "
            f"{_COARSEST_STRIDE}, such as 512 or 1024."
        )
    if not options.ENABLED:
        return
    if cfg.SPDL.FIRST_BOXES.METHOD != "class_maps":
        raise SpdlError(
            "SPDL.MASKS.ENABLED needs SPDL.FIRST_BOXES.METHOD class_maps: SAM is prompted with "
            "the candidates of the other sources."
        )
    find_weights(options.WEIGHTS)
