"""An iteration's length, its learning rates, and the optimiser."""

import math

import torch
from detectron2 import solver
from detectron2.config import CfgNode
from torch import nn

_WARMUP_STEPS = 20


def steps_for(images: int, batch: int, epochs: float, at_least: int) -> int:
    """Line 14 of Algorithm 1: N_t / m steps for one epoch."""
    return max(math.ceil(epochs * images / batch), at_least)


def learning_rate_factor(options: CfgNode, iteration: int, step: int, steps: int) -> float:
    """What multiplies SOLVER.BASE_LR. `options` is SPDL.SOLVER."""
    if options.NAME == "sgd":
        return options.LR_FACTOR if iteration > 1 else 1.0
    shape = min(1, (step + 1) / _WARMUP_STEPS) * math.cos(math.pi / 2 * step / steps) ** 2
    return shape * (options.LR_FACTOR if iteration else 1.0)


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    if cfg.SPDL.SOLVER.NAME == "sgd":
        return solver.build_optimizer(cfg, model)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(
        parameters, cfg.SOLVER.BASE_LR, weight_decay=cfg.SOLVER.WEIGHT_DECAY, fused=True
    )
