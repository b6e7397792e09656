import os
import pickle

import numpy as np
import pytest
import torch
from detectron2.config import CfgNode
from detectron2.structures import Boxes, Instances
from hypothesis import given

from spdl_d2 import SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.engine.validation import validate_method_keys
from spdl_d2.modeling.backbones import convnets
from spdl_d2.modeling.backbones.convnets import cut_network
from spdl_d2.modeling.pooling import average_pool
from spdl_d2.modeling.weights import load_matching, load_tensors
from spdl_d2.seeding.sources.classifier import ClassificationNet
from tests.helpers import record, slim_convnet, tiny_model, write
from tests.strategies import box_arrays


@pytest.mark.parametrize(
    ("name", "grid", "first_trained"),
    [("alexnet", 6, "3"), ("vgg16", 7, "10"), ("resnet18", 7, "5")],
)
@torch.no_grad()
def test_a_cut_network_computes_what_the_whole_one_does(
    tmp_path, monkeypatch, name, grid, first_trained
):
    monkeypatch.setattr(convnets, "get_model", slim_convnet)
    whole = slim_convnet(name).eval()
    torch.save(whole.state_dict(), tmp_path / "w.pth")
    cut, images = (
        cut_network(CfgNode({"CONVNET": name, "WEIGHTS": str(tmp_path / "w.pth"), "REVISION": ""})),
        torch.randn(1, 3, 224, 224),
    )
    (tmp_path / "w.pth").unlink()
    maps = cut.body(images)
    if name == "resnet18":
        logits = whole.fc(cut.top.eval()(maps))
    else:
        pooled = whole.features[-1](maps)
        assert pooled.shape[-1] == grid
        logits = whole.classifier[-1](cut.top.eval()(pooled))
    torch.testing.assert_close(logits, whole(images), atol=1e-4, rtol=1e-4)
    assert maps.shape[1] == cut.channels
    assert (
        next(k for k, x in cut.body.named_parameters() if x.requires_grad).split(".")[0]
        == first_trained
    )


def test_weights_that_cannot_be_used_say_why(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"x": torch.zeros(1)}, tmp_path / "other.pth")
    torch.save({"model": Trap()}, tmp_path / "trap.pth")
    write(tmp_path / "trap.pkl", pickle.dumps(Trap()))
    write(tmp_path / "cut.pth", (tmp_path / "other.pth").read_bytes()[:200])
    for name, message in {
        "other.pth": "fit",
        "trap.pth": "run code",
        "cut.pth": "damaged",
        "no": "Cannot load",
    }.items():
        with pytest.raises(SpdlError, match=message):
            tiny_model("SPDL.BACKBONE.WEIGHTS", str(tmp_path / name))
        with pytest.raises(SpdlError, match=message):
            load_matching(tiny_model(), str(tmp_path / name))
    with pytest.raises(SpdlError, match="only arrays"):
        load_matching(tiny_model(), str(tmp_path / "trap.pkl"))
    assert not (tmp_path / "ran").exists()


@given(box_arrays(min_size=1))
def test_pooling_equals_the_mean_of_a_finer_map(boxes):
    features = torch.randn(30, 25, 2, generator=torch.Generator().manual_seed(0))
    padded = torch.nn.functional.pad(features, (0, 0, 0, 15, 0, 10))
    fine = padded.repeat_interleave(2, 0).repeat_interleave(2, 1).permute(2, 1, 0)
    pooled = average_pool(features[None], torch.tensor(boxes).float()[None], 2)[0]
    for cells, (x1, y1, x2, y2) in zip(pooled, 2 * boxes.astype(int), strict=True):
        expected = torch.nn.functional.adaptive_avg_pool2d(fine[:, x1:x2, y1:y2], 2)
        torch.testing.assert_close(cells, expected.permute(1, 2, 0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("config", ["ablations/sp", "ablations/no_reg_train_test"])
def test_it_takes_detectron2s_inputs_and_regresses_unless_told_not_to(config):
    model = tiny_model(config=config).eval()
    torch.nn.init.constant_(model.head.regress.bias, 1.0)
    proposals = Instances((50, 60), proposal_boxes=Boxes(torch.tensor([[10.0, 10, 30, 30]])))
    image = {"image": torch.rand(3, 50, 60), "proposals": proposals, "height": 100, "width": 120}
    found = model([image])[0]["instances"]
    assert found.image_size == (100, 120)
    assert (found.pred_boxes.tensor.tolist() == [[20, 20, 60, 60]] * 2) == ("no_reg" in config)


def test_the_classification_losses_by_hand():
    pairs = ClassificationNet(detector=tiny_model(), classes=2, multi_label=True)
    logits = torch.tensor([[3.0, 1, 1, 4]]).log()  # Present with 3/4 and with 1/5.
    assert pairs.loss(logits, [record([0])]).neg().exp() == pytest.approx(3 / 4 * 4 / 5)
    assert pairs.loss(logits, [record([0], unknown=[1])]).neg().exp() == pytest.approx(3 / 4)
    softmax = ClassificationNet(detector=tiny_model(), classes=4, multi_label=False)
    assert softmax.loss(logits, [record([3])]).neg().exp() == pytest.approx(4 / 9)


@torch.no_grad()
def test_a_region_of_the_map_is_classified_as_that_piece_alone_is():
    model = tiny_model(config="paper/voc07_resnet18_cached").eval()
    net = ClassificationNet(detector=model, classes=2, multi_label=True)
    torch.nn.init.normal_(net.output.weight)
    maps = torch.rand(256, 9, 12)
    # RoI pooling takes in the cell at the far corner too.
    boxes, pieces = np.array([[0, 0, 11, 8], [2, 1, 9, 4]]) * 16, [maps, maps[:, 1:5, 2:10]]
    torch.testing.assert_close(
        net.of_regions({"conv": maps}, boxes), net(*({"conv": x[None]} for x in pieces))
    )


@pytest.mark.parametrize("config", ["paper/voc07_resnet18", "ablations/sp"])
def test_eq_4_needs_crops_unless_it_can_pool_from_a_cached_map(config):
    with pytest.raises(SpdlError, match="CROP_SIZE is 0"):
        validate_method_keys(load_config(config, ["SPDL.CLASSIFIER.CROP_SIZE", 0]))


@pytest.mark.parametrize(("noise", "distinct"), [(4.0, 5), (0.0, 1)])
def test_the_conditional_nets_samples_differ_by_its_noise(noise, distinct):
    net = tiny_model("SPDL.DISC.NOISE", noise, config="disc_voc07").conditional
    boxes = torch.tensor([[[0.0, 0, 30, 30]] * 3])
    (scores,), (offsets,) = net([{"tokens": torch.randn(64, 4, 5)}], boxes)
    assert (scores.shape, offsets.shape) == ((distinct, 3, 3), (distinct, 3, 4))
    assert len(scores.unique(dim=0)) == distinct


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_checkpoint_that_is_cut_short_anywhere_is_called_that(tmp_path, kept):
    torch.save({"model": {"x": torch.zeros(20000)}}, tmp_path / "whole.pth")
    data = (tmp_path / "whole.pth").read_bytes()
    with pytest.raises(SpdlError, match=r"cut\.pth is damaged or cut short"):
        load_tensors(write(tmp_path / "cut.pth", data[: int(kept * len(data))]))
