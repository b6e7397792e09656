"""A phase's length, its learning rates, and the optimiser."""

import math

import torch
from detectron2 import solver
from detectron2.config import CfgNode
from detectron2.solver.build import maybe_add_gradient_clipping
from torch import nn

from ..modeling.precision import compute_dtype
from .muon import Muon

_WARMUP_STEPS = 20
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


def _build_muon(cfg: CfgNode, model: nn.Module) -> Muon:
    """Output layers, whose rows are unrelated, and a pretrained backbone are left to AdamW."""
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        is_hidden = not any(part in name for part in _NOT_HIDDEN_LAYERS)
        if parameter.requires_grad:
            (matrices if is_hidden and parameter.ndim == 2 else others).append(parameter)
    dtype = compute_dtype(cfg.SPDL.PRECISION, cfg.MODEL.DEVICE)
    muon = maybe_add_gradient_clipping(cfg, Muon)
    return muon(matrices, others, cfg.SOLVER.BASE_LR, cfg.SOLVER.WEIGHT_DECAY, dtype)


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    if cfg.SPDL.SOLVER.NAME == "sgd":
        return solver.build_optimizer(cfg, model)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if cfg.SPDL.SOLVER.NAME == "muon":
        return _build_muon(cfg, model)
    adamw = maybe_add_gradient_clipping(cfg, torch.optim.AdamW)
    return adamw(parameters, cfg.SOLVER.BASE_LR, weight_decay=cfg.SOLVER.WEIGHT_DECAY, fused=True)
