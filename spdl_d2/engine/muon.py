"""Muon (Jordan et al., 2024), with which a small head learns more from a few hundred steps."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ADAM_BETAS = (0.9, 0.98)
_MAX_GRADIENT_NORM = 2.0
_NEWTON_SCHULZ_STEPS = 4
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_UPDATE_RMS = 0.3  # Near that of AdamW's updates, so that one learning rate serves both.


def orthogonalize(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for hidden layers' matrices, and AdamW for the other parameters.

    `torch.optim.Muon` takes matrices only, and a Detectron2 trainer has a single optimiser.

    Args:
        matrices: the 2-D weights of hidden layers.
        others: all other parameters.
        dtype: what the orthogonalisation computes in.
    """

    def __init__(
        self,
        matrices: Iterable[nn.Parameter],
        others: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        groups = [{"params": list(matrices)}, {"params": list(others)}]
        super().__init__(groups, lr, _ADAM_BETAS, weight_decay=weight_decay, fused=True)
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        matrices, others = self.param_groups
        nn.utils.clip_grad_norm_(matrices["params"] + others["params"], _MAX_GRADIENT_NORM)
        for weight in matrices["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:  # AdamW expects a "step" in every state that it loads.
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            nesterov = weight.grad.lerp(state["momentum"], _MOMENTUM)
            step_size = matrices["lr"] * _UPDATE_RMS * max(weight.shape) ** 0.5
            weight.mul_(1 - matrices["lr"] * matrices["weight_decay"])
            weight.add_(orthogonalize(nesterov.to(self._dtype)), alpha=-step_size)
            weight.grad = None  # So that AdamW passes over it.
        super().step()
