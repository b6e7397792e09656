"""One of timm's MobileNets, with its last three scales merged into one feature map."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import SpdlError
from ..weights import load_exactly
from .hub import read_pretrained

_LEVEL, STRIDE = "merged", 16
_LAST_THREE_SCALES = (2, 3, 4)  # Of the strides 8, 16 and 32.


class MobileBackbone(Backbone):
    """
    Args:
        body: gives maps of the strides 8, 16 and 32. The layers up to the first stay as they are,
            which saves about a third of training.
        channels: those of the merged map.
    """

    def __init__(self, *, body: nn.Module, channels: int) -> None:
        super().__init__()
        self.body = body
        scales: Any = body.feature_info
        layers = list(body.modules())
        *_, last_frozen = body.get_submodule(scales.module_name(0)).modules()
        self._frozen = [x for x in layers[: layers.index(last_frozen) + 1] if x._parameters]
        for layer in self._frozen:
            layer.requires_grad_(False)
        fine, middle, coarse = scales.channels()
        self.fine = nn.Conv2d(fine, channels, 2, stride=2)
        self.middle, self.coarse = nn.Conv2d(middle, channels, 1), nn.Conv2d(coarse, channels, 1)
        self._out_features = [_LEVEL]
        self._out_feature_channels = {_LEVEL: channels}
        self._out_feature_strides = {_LEVEL: STRIDE}

    @property
    def size_divisibility(self) -> int:
        return 2 * STRIDE

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        fine, middle, coarse = self.body(images)
        enlarged = F.interpolate(self.coarse(coarse), scale_factor=2.0)
        return {_LEVEL: self.fine(fine) + self.middle(middle) + enlarged}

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
