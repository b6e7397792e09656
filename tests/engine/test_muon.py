import copy

import pytest
import torch

from spdl_d2.engine.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_own_basis = left.T @ orthogonalize(matrix) @ right.T
    values = in_own_basis.diagonal()
    torch.testing.assert_close(in_own_basis, values.diag(), atol=1e-4, rtol=0)
    assert ((values > 0.6) & (values < 1.25)).all()


def test_it_fits_a_layer_and_resumes_exactly():
    def train(layer, steps, state=None):
        optimizer = Muon([layer.weight], [layer.bias], lr=0.03, weight_decay=0)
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
