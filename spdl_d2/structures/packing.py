"""Many images' boxes as a few tensors, which weights-only loading accepts."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch

from ..utils.spool import Spool
from .boxes import ScoredBoxes


def pack(found: Sequence[ScoredBoxes]) -> dict[str, torch.Tensor]:
    """Masks are left out: training has no use for them."""
    arrays = ScoredBoxes.join(found).as_arrays()
    arrays.pop("masks", None)
    arrays["counts"] = np.array([len(boxes) for boxes in found], int)
    return {name: torch.tensor(array) for name, array in arrays.items()}


def unpack(packed: Mapping[str, torch.Tensor]) -> Sequence[ScoredBoxes]:
    arrays = {name: tensor.cpu().numpy() for name, tensor in packed.items()}
    ends = [0, *arrays.pop("counts").cumsum()]
    joined = ScoredBoxes.from_arrays(arrays)
    return Spool(joined[start:end] for start, end in pairwise(ends))
