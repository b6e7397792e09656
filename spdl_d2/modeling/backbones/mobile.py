"""One of timm's MobileNets, with its last three scales merged into one feature map."""

from copy import deepcopy
from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import SpdlError
from ..weights import load_exactly
from .hub import read_pretrained

MERGED, PRETRAINED, STRIDE = "merged", "pretrained", 16
_LAST_THREE_SCALES = (2, 3, 4)  # Of the strides 8, 16 and 32.
_PRETRAINED_SIDE = 256  # The copy sees a larger image at about this size, to save time.


class MobileBackbone(Backbone):
    """Outside training it also gives "pretrained": the coarsest map of a frozen copy of `body`.

    Training on one set makes any image look like that set. The copy can still tell others from it.

    Args:
        body: gives maps of the strides 8, 16 and 32. Its stem stays as it is.
        channels: those of the merged map.
    """

    def __init__(self, *, body: Any, channels: int) -> None:
        super().__init__()
        self.body, self.pretrained = body, deepcopy(body)
        self._frozen = [body.conv_stem, body.bn1, self.pretrained]
        for layer in self._frozen:
            layer.requires_grad_(False)
        fine, middle, coarse = body.feature_info.channels()
        self.fine = nn.Conv2d(fine, channels, 2, stride=2)
        self.middle, self.coarse = nn.Conv2d(middle, channels, 1), nn.Conv2d(coarse, channels, 1)
        self._out_features = [PRETRAINED, MERGED]
        self._out_feature_channels = {PRETRAINED: coarse, MERGED: channels}
        self._out_feature_strides = {PRETRAINED: 2 * STRIDE, MERGED: STRIDE}

    @property
    def size_divisibility(self) -> int:
        return 2 * STRIDE

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        fine, middle, coarse = self.body(images)
        enlarged = F.interpolate(self.coarse(coarse), scale_factor=2.0)
        maps = {MERGED: self.fine(fine) + self.middle(middle) + enlarged}
        if self.training:
            return maps
        if (factor := round(int(images.shape[3]) / _PRETRAINED_SIDE)) > 1:
            images = F.avg_pool2d(images, factor)
        return maps | {PRETRAINED: self.pretrained(images)[-1]}

    def train(self, mode: bool = True) -> "MobileBackbone":
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self


@BACKBONE_REGISTRY.register()
def build_spdl_mobile_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> MobileBackbone:
    import timm  # Slow to import.

    options, names = cfg.SPDL.BACKBONE, timm.list_models("mobilenetv[34]*")
    if options.CONVNET not in names:
        raise SpdlError(f"SPDL.BACKBONE.CONVNET is '{options.CONVNET}'; choose from {names}.")
    body = timm.create_model(options.CONVNET, features_only=True, out_indices=_LAST_THREE_SCALES)
    if options.WEIGHTS:
        weights, own = read_pretrained(options.WEIGHTS, options.REVISION), body.state_dict()
        load_exactly(body, {key: x for key, x in weights.items() if key in own}, options.WEIGHTS)
    return MobileBackbone(body=body, channels=cfg.SPDL.DENSE.CHANNELS)
