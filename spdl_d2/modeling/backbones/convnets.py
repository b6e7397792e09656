"""AlexNet, VGG-16 and ResNets, cut where Fast R-CNN puts its RoI pooling."""

from dataclasses import dataclass

from detectron2.config import CfgNode
from detectron2.layers import FrozenBatchNorm2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn
from torchvision.models import get_model

from ...errors import SpdlError
from ..weights import load_exactly
from .hub import read_pretrained
from .small_maps import SmallMapConv

_STRIDE = 16
# How many of the lowest layers stay as they were pretrained, as in Fast R-CNN.
_FROZEN_LAYERS = {"alexnet": 1, "vgg16": 10, "resnet18": 5, "resnet50": 5}
_TIMM_VGG_LAYERS = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}


@dataclass
class CutNetwork:
    body: nn.Sequential  # From pixels to a map of stride 16.
    channels: int
    top: nn.Sequential  # From a pooled region to a vector: fc6 and fc7, or a ResNet's last stage.
    width: int


def _in_torchvisions_form(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """timm's VGG has other names for the last three layers, and two of them are convolutions."""
    converted = {}
    for name, tensor in weights.items():
        layer, _, kind = name.rpartition(".")
        if layer in _TIMM_VGG_LAYERS:
            name = f"{_TIMM_VGG_LAYERS[layer]}.{kind}"
            tensor = tensor.flatten(1) if kind == "weight" else tensor
        converted[name] = tensor
    return converted


def cut_network(options: CfgNode) -> CutNetwork:
    """The network of torchvision's that `options`, SPDL.BACKBONE, names, with its weights."""
    name, source = options.CONVNET, options.WEIGHTS
    if name not in _FROZEN_LAYERS:
        raise SpdlError(f"SPDL.BACKBONE.CONVNET is '{name}'; choose from {list(_FROZEN_LAYERS)}.")
    net = get_model(name)
    if source:
        # Older files have no counters, which frozen batch norm has no use for anyway.
        counters = {key: x for key, x in net.state_dict().items() if key.endswith("_tracked")}
        weights = _in_torchvisions_form(read_pretrained(source, options.REVISION))
        load_exactly(net, counters | weights, source)
    if name.startswith("resnet"):
        net = FrozenBatchNorm2d.convert_frozen_batchnorm(net)
        *stages, last, pool, classifier = net.children()
        for block in last:
            for key, layer in block.named_children():
                if isinstance(layer, nn.Conv2d):
                    block.add_module(key, SmallMapConv.like(layer))
        body, top = nn.Sequential(*stages), nn.Sequential(last, pool, nn.Flatten())
        cut = CutNetwork(body, last[0].conv1.in_channels, top, classifier.in_features)
    else:
        top = nn.Sequential(nn.Flatten(), *net.classifier[:-1])
        width = net.classifier[-1].in_features
        cut = CutNetwork(net.features[:-1], net.features[-3].out_channels, top, width)
    cut.body[: _FROZEN_LAYERS[name]].requires_grad_(False)
    return cut


class ConvNet(Backbone):
    """The layers below RoI pooling, as the map "conv"."""

    def __init__(self, *, body: nn.Module, channels: int) -> None:
        super().__init__()
        self.body = body
        self._out_features = ["conv"]
        self._out_feature_channels = {"conv": channels}
        self._out_feature_strides = {"conv": _STRIDE}

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"conv": self.body(images)}


@BACKBONE_REGISTRY.register()
def build_spdl_convnet_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> ConvNet:
    cut = cut_network(cfg.SPDL.BACKBONE)
    return ConvNet(body=cut.body, channels=cut.channels)
