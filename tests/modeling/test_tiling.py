import pytest
import torch
from torch.nn import functional as F

from spdl_d2.modeling.backbones.tiling import embed_in_tiles, tiles_per_side

STRIDES = {"fine": 2, "coarse": 4}


def local_backbone(images):
    """Each feature depends on its neighbouring cells only, which a tile's margin covers."""
    blurred = F.avg_pool2d(images, 5, stride=1, padding=2)
    return {name: F.avg_pool2d(blurred, stride) for name, stride in STRIDES.items()}


@pytest.mark.parametrize("cells", [(12, 12), (7, 19), (1, 30), (2, 2)])
@pytest.mark.parametrize("per_side", [2, 3])
def test_stitched_tiles_equal_the_whole_image(cells, per_side):
    images = torch.rand(2, 3, 4 * cells[0], 4 * cells[1])
    stitched = embed_in_tiles(local_backbone, images, per_side, 4, STRIDES)
    torch.testing.assert_close(stitched, local_backbone(images))


def test_the_backbone_only_sees_tiles():
    seen = []

    def backbone(images):
        seen.append(images.shape[2:])
        return local_backbone(images)

    embed_in_tiles(backbone, torch.rand(1, 3, 120, 240), 3, 4, STRIDES)
    assert seen == [(4 * 12, 4 * 22)] * 9


def test_tiles_begin_past_the_limit():
    assert [tiles_per_side(x, 700) for x in (0, 700, 701, 2400, 5400)] == [1, 1, 2, 2, 3]
    assert tiles_per_side(5400, 0) == 1
