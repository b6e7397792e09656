import os
import pickle

import pytest
import torch
import torchvision
from detectron2.modeling import build_backbone, build_model
from detectron2.structures import Boxes, Instances, pairwise_iou
from hypothesis import given
from transformers import Dinov2Model

from spdl_d2 import SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.modeling.classifier import ClassificationNet
from spdl_d2.modeling.convnets import cut_network
from spdl_d2.modeling.pooling import average_pool
from spdl_d2.modeling.sampling import RoiSampler
from spdl_d2.modeling.weights import load_matching
from tests.helpers import TINY, box_arrays, write, write_tiny_dinov2


def tiny_model(*settings, config="sp_voc07"):
    torch.manual_seed(0)
    return build_model(load_config(config, [*TINY, "MODEL.ROI_HEADS.NUM_CLASSES", 2, *settings]))


@pytest.mark.parametrize("from_folder", [False, True])
@torch.no_grad()
def test_dinov2_equals_the_transformers_model(tmp_path, from_folder):
    source, settings = "facebook/dinov2-small", []
    if from_folder:
        source, settings = write_tiny_dinov2(tmp_path), TINY
    ours = build_backbone(load_config("sp_voc07", [*settings, "SPDL.BACKBONE.WEIGHTS", source]))
    images = torch.randn(2, 3, 56, 84)
    expected = Dinov2Model.from_pretrained(source)(images).last_hidden_state[:, 1:]
    torch.testing.assert_close(ours(images)["tokens"].flatten(2).mT, expected, atol=2e-3, rtol=0)
    rounded = ours.bfloat16()(images.bfloat16())["tokens"].flatten(2).mT
    assert torch.cosine_similarity(rounded.float(), expected, dim=2).mean() > 0.99


@pytest.mark.parametrize(
    ("name", "grid", "first_trained"),
    [("alexnet", 6, "3"), ("vgg16", 7, "10"), ("resnet18", 7, "5")],
)
@torch.no_grad()
def test_a_cut_network_computes_what_the_whole_one_does(tmp_path, name, grid, first_trained):
    whole = torchvision.models.get_model(name).eval()
    torch.save(whole.state_dict(), tmp_path / "w.pth")
    cut, images = cut_network(name, str(tmp_path / "w.pth")), torch.randn(1, 3, 224, 224)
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
    pooled = average_pool(features, torch.tensor(boxes).float(), 2)
    for cells, (x1, y1, x2, y2) in zip(pooled, 2 * boxes.astype(int), strict=True):
        expected = torch.nn.functional.adaptive_avg_pool2d(fine[:, x1:x2, y1:y2], 2)
        torch.testing.assert_close(cells, expected.permute(1, 2, 0), atol=1e-4, rtol=0)


def test_fast_rcnns_sampling_and_unsure_regions():
    torch.manual_seed(0)
    corners = torch.rand(3000, 2) * 80
    proposals = Boxes(torch.cat([corners, corners + 20 + 20 * torch.rand(3000, 2)], 1))
    targets = Instances(
        (120, 120),
        gt_boxes=Boxes(torch.tensor([[10.0, 10, 40, 40], [70, 70, 100, 100]])),
        gt_classes=torch.tensor([1, 0]),
        gt_unsure=torch.tensor([False, True]),
    )
    paper = RoiSampler(64, 0.25, 0.5, 0.1, 1.0, background=2)
    rois = paper.sample(proposals, targets)
    overlaps = pairwise_iou(Boxes(rois), targets.gt_boxes)[:, 0]
    assert paper.label(rois, targets[:1])[0].tolist() == [1] * 16 + [2] * 48
    assert overlaps[:16].min() >= 0.5 > overlaps[16:].max() and overlaps.min() >= 0.1
    everything = RoiSampler(3000, 0.25, 0.5, 0.0, 9.0, background=2).sample(proposals, targets)
    assert pairwise_iou(Boxes(everything), targets.gt_boxes)[:, 1].max() <= 0.3
    assert len(paper.sample(proposals, targets[:0])) == 64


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
    assert pairs.loss(logits, [[0]]).neg().exp() == pytest.approx(3 / 4 * 4 / 5)
    softmax = ClassificationNet(detector=tiny_model(), classes=4, multi_label=False)
    assert softmax.loss(logits, [[3]]).neg().exp() == pytest.approx(4 / 9)


@pytest.mark.parametrize(("noise", "distinct"), [(4.0, 5), (0.0, 1)])
def test_the_conditional_nets_samples_differ_by_its_noise(noise, distinct):
    net = tiny_model("SPDL.DISC.NOISE", noise, config="disc_voc07").conditional
    scores, offsets = net({"tokens": torch.randn(64, 4, 5)}, torch.tensor([[0.0, 0, 30, 30]] * 3))
    assert (scores.shape, offsets.shape) == ((distinct, 3, 3), (distinct, 3, 4))
    assert len(scores.unique(dim=0)) == distinct
