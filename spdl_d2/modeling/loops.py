"""A loop whose length depends on the image, in a form that survives tracing.

Tracing unrolls Python's loops, so an exported graph would always take as many turns as the traced
image needed. Here a trace records one turn between two marks, which the export makes into a loop.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

MARKS_DOMAIN, START_MARK, END_MARK = "spdl", "LoopStart", "LoopEnd"


def _mark(name: str) -> Any:
    """An operation that changes nothing, but leaves a node of this name in an ONNX graph."""

    class Mark(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *values: Tensor) -> tuple[Tensor, ...]:
            return tuple(value.clone() for value in values)

        @staticmethod
        def symbolic(graph: Any, *values: Any) -> Any:
            copies = graph.op(f"{MARKS_DOMAIN}::{name}", *values, outputs=len(values))
            for copy, value in zip(copies, values, strict=True):  # Sizes differ from turn to turn.
                copy.setType(value.type().with_sizes([None] * value.type().dim()))
            return copies

    return Mark.apply


_mark_start, _mark_end = _mark(START_MARK), _mark(END_MARK)


def repeat(
    count: Tensor, step: Callable[..., Sequence[Tensor]], state: Sequence[Tensor]
) -> Sequence[Tensor]:
    """`state = step(turn, *state)` for each turn from 0 to `count` - 1.

    While tracing, `step` runs once with the turn 0, even if `count` is 0. Such loops do not nest.

    Args:
        count: an int64 without dimensions, as the turn is.
        state: tensors that may change their sizes, but keep their types and dimensions.
    """
    if not torch.jit.is_tracing():
        for turn in torch.arange(int(count)):
            state = step(turn, *state)
        return state
    turn, _, *state = _mark_start(torch.zeros_like(count), count, *state)
    return _mark_end(turn, *step(turn, *state))[1:]
