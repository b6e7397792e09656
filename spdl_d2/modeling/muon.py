"""Muon (Jordan et al., 2024), with which a small head learns more from a few hundred steps.

timm's and torch's always orthogonalise in bfloat16. Where a CPU has to emulate that, their step
takes several times as long as the rest of training: see `python -m tools.speed optimizers`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ADAM_BETAS = (0.9, 0.98)
_MAX_GRADIENT_NORM = 2.0
_NEWTON_SCHULZ_STEPS = 4
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_UPDATE_RMS = 0.3  # Near that of AdamW's updates, so that one learning rate serves both.
_SIDE_MULTIPLE = 128  # Gram matrices are padded to such sides, so that several share a batch.


def _newton_schulz(grams: Tensor) -> Tensor:
    """For (B, n, n) Gram matrices X X^T, the factors Q that make each Q X nearly orthogonal.

    Each step multiplies X by a polynomial of its Gram matrix. Collecting the polynomials, instead
    of applying each to a wide X, halves the arithmetic. It needs float32.
    """
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    norms = grams.diagonal(dim1=1, dim2=2).sum(1).sqrt()[:, None, None] + 1e-7
    grams, identity = grams / norms.square(), torch.eye(grams.shape[1], device=grams.device)
    factors, constant = None, linear * identity
    for step in range(_NEWTON_SCHULZ_STEPS):
        polynomial = torch.baddbmm(grams, grams, grams, beta=cubic, alpha=quintic) + constant
        factors = polynomial / norms if factors is None else polynomial.bmm(factors)
        if step + 1 < _NEWTON_SCHULZ_STEPS:
            grams = polynomial.bmm(grams).bmm(polynomial)
    assert factors is not None
    return factors


def orthogonalize(matrices: Sequence[Tensor]) -> list[Tensor]:
    """The float32 matrices with their singular values brought near 1."""
    wide = [x.T if x.shape[0] > x.shape[1] else x for x in matrices]
    by_side, results = defaultdict(list), {}
    for index, matrix in enumerate(wide):
        by_side[len(matrix) + -len(matrix) % _SIDE_MULTIPLE].append(index)
    for side, indices in by_side.items():
        grams = wide[indices[0]].new_zeros(len(indices), side, side)
        for gram, index in zip(grams, indices, strict=True):
            matrix = wide[index]
            gram[: len(matrix), : len(matrix)].addmm_(matrix, matrix.T)
        for factor, index in zip(_newton_schulz(grams), indices, strict=True):
            matrix = wide[index]
            result = factor[: len(matrix), : len(matrix)] @ matrix
            results[index] = result if matrix is matrices[index] else result.T
    return [results[index] for index in range(len(matrices))]


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for hidden layers' matrices, and AdamW for the other parameters.

    Args:
        matrices: the 2-D weights of hidden layers.
        groups: all other parameters, in torch's parameter groups.
    """

    def __init__(
        self,
        matrices: Iterable[nn.Parameter],
        groups: Iterable[dict[str, Any]],
        lr: float,
        weight_decay: float,
    ) -> None:
        groups = [{"params": list(matrices)}, *groups]
        super().__init__(groups, lr, _ADAM_BETAS, weight_decay=weight_decay, fused=True)
        # A fused AdamW tells a `GradScaler` to leave unscaling, and skipping a step that has
        # overflowed, to its kernel. Clipping and the matrices come before that kernel.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        parameters = [x for group in self.param_groups for x in group["params"]]
        nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        matrices = self.param_groups[0]
        if weights := [weight for weight in matrices["params"] if weight.grad is not None]:
            self._step_matrices(weights, matrices["lr"], matrices["weight_decay"])
        super().step()

    def _step_matrices(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:  # AdamW expects a "step" in every state that it loads.
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        updates = orthogonalize(torch._foreach_lerp(gradients, momenta, _MOMENTUM))  # Nesterov's.
        torch._foreach_mul_(updates, [lr * _UPDATE_RMS * max(x.shape) ** 0.5 for x in weights])
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_sub_(weights, updates)
        for weight in weights:
            weight.grad = None  # So that AdamW passes over it.
