import pytest
import torch

from spdl_d2.modeling.backbones.small_maps import SmallMapConv


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 1), (1, 2)])
@pytest.mark.parametrize("sides", [(1, 1), (2, 2), (3, 4), (7, 6)])
@pytest.mark.parametrize("regions", [0, 5])
def test_it_gives_torchs_results_and_gradients(size, stride, sides, regions):
    torch.manual_seed(0)
    theirs = torch.nn.Conv2d(3, 4, size, stride, size // 2, bias=False)
    maps = torch.randn(regions, 3, *sides, requires_grad=True)

    def outcome(conv):
        result = conv(maps)
        return result, *torch.autograd.grad(result.square().sum(), [maps, conv.weight])

    torch.testing.assert_close(outcome(SmallMapConv.like(theirs)), outcome(theirs))
