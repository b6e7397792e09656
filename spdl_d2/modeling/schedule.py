"""A phase's length, its learning rates, and the optimiser."""

import math
from typing import Any

import torch
from detectron2 import solver
from detectron2.config import CfgNode
from detectron2.solver.build import maybe_add_gradient_clipping
from torch import nn

from .muon import Muon

_WARMUP_STEPS = 20
# Output layers, whose rows are unrelated, and a pretrained backbone are left to AdamW.
_NOT_HIDDEN_LAYERS = ("backbone.", "classify", "regress", "log_factors")


def steps_for(samples: int, batch: int, epochs: float, at_least: int) -> int:
    """Line 14 of Algorithm 1: N_t / m steps for one epoch."""
    return max(math.ceil(epochs * samples / batch), at_least)


def learning_rate_factor(options: CfgNode, phase: int, step: int, steps: int) -> float:
    """What multiplies SOLVER.BASE_LR.

    Args:
        options: SPDL.SOLVER.
        phase: the phase's index; Init is 0.
        step, steps: the step within the phase, and its length.
    """
    if options.NAME == "sgd":
        return options.LR_FACTOR if phase > 1 else 1.0
    warmup = min(1, (step + 1) / _WARMUP_STEPS)
    decay = math.cos(math.pi / 2 * step / steps) ** 2
    return warmup * decay * (options.LR_FACTOR if phase else 1.0)


def _is_hidden_matrix(name: str, parameter: nn.Parameter) -> bool:
    return parameter.ndim == 2 and not any(part in name for part in _NOT_HIDDEN_LAYERS)


def _groups(cfg: CfgNode, parameters: dict[str, nn.Parameter]) -> list[dict[str, Any]]:
    """The head's rate would wipe out a backbone's pretraining, so that gets a group of its own."""
    factor = cfg.SPDL.BACKBONE.LR_FACTOR
    backbone = {name: x for name, x in parameters.items() if "backbone." in name and factor != 1}
    head = [{"params": [x for name, x in parameters.items() if name not in backbone]}]
    slower = {"params": list(backbone.values()), "lr": factor * cfg.SOLVER.BASE_LR}
    return [slower, *head] if backbone else head  # The last group's rate is the one logged.


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    if cfg.SPDL.SOLVER.NAME == "sgd":
        return solver.build_optimizer(cfg, model)
    trained = {name: x for name, x in model.named_parameters() if x.requires_grad}
    rates = {"lr": cfg.SOLVER.BASE_LR, "weight_decay": cfg.SOLVER.WEIGHT_DECAY}
    if cfg.SPDL.SOLVER.NAME == "muon":
        matrices = {name: x for name, x in trained.items() if _is_hidden_matrix(name, x)}
        others = {name: x for name, x in trained.items() if name not in matrices}
        muon = maybe_add_gradient_clipping(cfg, Muon)
        return muon(matrices.values(), _groups(cfg, others), **rates)
    # The fused kernel undoes a `GradScaler`'s scaling itself, which is too late for clipping.
    fused = not cfg.SOLVER.CLIP_GRADIENTS.ENABLED
    adamw = maybe_add_gradient_clipping(cfg, torch.optim.AdamW)
    return adamw(_groups(cfg, trained), **rates, fused=fused)
