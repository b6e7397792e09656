"""Training only the top of a backbone, which needs far less time and memory than all of it."""

from torch import nn

from ...errors import SpdlError


def freeze_lower_blocks(backbone: nn.Module, trained_blocks: int) -> None:
    """Freeze everything below the last `trained_blocks` blocks.

    Each library has its own name for the blocks, so they are taken to be the longest list of
    layers with weights. What a network defines after them, such as a last norm, learns too.
    """
    lists = [x for x in backbone.modules() if isinstance(x, nn.ModuleList | nn.Sequential)]
    with_weights = [[layer for layer in x if list(layer.parameters())] for x in lists]
    blocks = max(with_weights, key=len, default=[])
    if not 0 < trained_blocks <= len(blocks):
        raise SpdlError(
            f"SPDL.BACKBONE.TRAINED_BLOCKS is {trained_blocks}, but this backbone has "
            f"{len(blocks)} blocks. Use at most that many, or 0 to train all of it."
        )
    first_trained = next(blocks[-trained_blocks].parameters())
    for parameter in backbone.parameters():
        if parameter is first_trained:
            break
        parameter.requires_grad_(False)
