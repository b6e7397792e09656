"""A linear layer that is faster when it is frozen, in bfloat16, on a CPU."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_USUAL_ROWS = 600  # A hint for oneDNN's choice of layout; any number of rows works.
# By layer: which weights were packed, and the result. Not in the layer, which must stay copyable.
_PACKED: "WeakKeyDictionary[nn.Module, tuple[tuple[int, int], Tensor]]" = WeakKeyDictionary()
_CAN_PACK = (
    hasattr(torch.ops.mkldnn, "_linear_pointwise") and torch.ops.mkldnn._is_mkldnn_bf16_supported()
)


class PackedLinear(nn.Linear):
    """oneDNN rearranges the weights at every call, which is an eighth of this layer's time. Frozen
    weights are rearranged once instead, by the operations that `torch.compile` uses for that."""

    def forward(self, input: Tensor, *, gelu: bool = False) -> Tensor:
        """With `gelu`, that activation follows, which oneDNN applies in the same pass."""
        weight = self.weight
        is_constant = not (weight.requires_grad or input.requires_grad or torch.jit.is_tracing())
        is_bfloat16 = weight.dtype == input.dtype == torch.bfloat16
        if not (_CAN_PACK and is_constant and is_bfloat16 and input.is_cpu):
            return F.gelu(super().forward(input)) if gelu else super().forward(input)
        version = weight.data_ptr(), weight._version
        packed = _PACKED.get(self)
        if packed is None or packed[0] != version:
            packed = version, torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
            _PACKED[self] = packed
        activation, variant = ("gelu", "none") if gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(
            input, packed[1], self.bias, activation, [], variant
        )
