import copy

import pytest
import torch

from spdl_d2.config_files import load_config
from spdl_d2.modeling.muon import Muon, orthogonalize
from spdl_d2.modeling.schedule import build_optimizer
from tests.helpers import TINY


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_own_basis = left.T @ orthogonalize([torch.ones(3, 3), matrix, torch.eye(130)])[1] @ right.T
    values = in_own_basis.diagonal()
    torch.testing.assert_close(in_own_basis, values.diag(), atol=1e-4, rtol=0)
    assert ((values > 0.6) & (values < 1.25)).all()


def test_it_fits_a_layer_and_resumes_exactly():
    def train(layer, steps, state=None):
        optimizer = Muon([layer.weight], [{"params": [layer.bias]}], lr=0.03, weight_decay=0)
        if state:
            optimizer.load_state_dict(copy.deepcopy(state))
        for _ in range(steps):
            optimizer.zero_grad()
            (layer(inputs) - inputs - 1).square().mean().backward()
            optimizer.step()
        return optimizer.state_dict()

    torch.manual_seed(0)
    inputs, whole = torch.randn(32, 4), torch.nn.Linear(4, 4)
    resumed = copy.deepcopy(whole)
    train(whole, 120)
    train(resumed, 60, train(resumed, 60))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(whole.weight, torch.eye(4), atol=0.15, rtol=0)


def test_a_matrix_of_low_rank_gets_what_the_plain_iteration_gives_in_double_precision():
    torch.manual_seed(0)
    matrix = torch.randn(64, 3) @ torch.randn(3, 400) + 1e-3 * torch.randn(64, 400)
    expected = matrix.double() / matrix.norm()
    for _ in range(4):
        gram = expected @ expected.T
        expected = 3.4445 * expected + (-4.775 * gram + 2.0315 * gram @ gram) @ expected
    torch.testing.assert_close(orthogonalize([matrix])[0], expected.float(), atol=1e-3, rtol=0)
    assert not orthogonalize([0 * matrix])[0].any()


@pytest.mark.parametrize(("name", "clip"), [("muon", False), ("muon", True), ("adamw", True)])
def test_a_grad_scaler_changes_no_step_and_an_overflow_is_skipped(name, clip):
    clipping = ["SOLVER.CLIP_GRADIENTS.ENABLED", clip, "SOLVER.CLIP_GRADIENTS.CLIP_VALUE", 0.2]
    cfg = load_config("default", [*TINY, "SPDL.SOLVER.NAME", name, *clipping])

    def train(scaled, factors):
        torch.manual_seed(0)
        layer, inputs = torch.nn.Linear(4, 4), torch.randn(8, 4)
        optimizer, scaler = build_optimizer(cfg, layer), torch.amp.GradScaler("cpu", enabled=scaled)
        for factor in factors:
            optimizer.zero_grad()
            scaler.scale(factor * layer(inputs).square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
        return layer.state_dict()

    torch.testing.assert_close(train(True, [1, torch.inf, 0.1, 9]), train(False, [1, 0.1, 9]))
