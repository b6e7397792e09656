import io

import pytest
import torch
from torchvision.ops import box_iou, roi_align

from spdl_d2.modeling.two_stage.head import TwoStageHead
from spdl_d2.modeling.two_stage.regions import RegionRefiner, apply_deltas, region_loss
from tests.modeling.test_dense import targets_of


def test_the_region_head_sees_the_bins_on_and_around_a_box():
    features = torch.randn(1, 3, 14, 16, generator=torch.Generator().manual_seed(0))
    head, seen = RegionRefiner(3, 1, channels=3, width=4), []
    head.reduce = torch.nn.Identity()
    head.layers.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    head(features, torch.tensor([[[3.0, 2, 11, 10]]]))
    expected = roi_align(features, [torch.tensor([[1.0, 0, 13, 12]])], 6, aligned=True)
    torch.testing.assert_close(seen[0].view(1, 6, 6, 3).permute(0, 3, 2, 1), expected)


def test_the_deltas_that_lead_to_the_object_have_no_loss():
    rois, deltas = torch.tensor([[[1.0, 1, 5, 6]]]), torch.tensor([[[0.5, -1, 0.4, 0.2]]])
    targets = targets_of(apply_deltas(deltas, rois)[0].tolist(), [1])
    right = region_loss(torch.tensor([[[0.0, 30, 0]]]), deltas, rois, targets)
    wrong = region_loss(torch.tensor([[[0.0, 0, 30]]]), 0 * deltas, rois, targets)
    assert max(right.values()) < 1e-5
    assert wrong["loss_cls"] == pytest.approx(30) and wrong["loss_box_reg"] == pytest.approx(
        0.35 * 2.1
    )


def test_a_loose_box_should_get_a_middling_score():
    logits = torch.tensor([[[-30.0, 0, 0]]], requires_grad=True)
    rois, targets = torch.tensor([[[0, 0, 5.5, 4]]]), targets_of([[0, 0, 10, 4]], [1])
    region_loss(logits, torch.zeros(1, 1, 4), rois, targets)["loss_cls"].backward()
    assert logits.grad.abs().max() < 1e-5


def test_both_stages_learn_an_object_and_survive_an_empty_image():
    torch.manual_seed(0)
    head = TwoStageHead(8, 2, channels=16, crop_size=8, zooms=(0.8, 1.2))
    features = 0.1 * torch.randn(8, 6, 8)
    empty = head.losses([features], targets_of([[0, 0, 0, 0]], [0], valid=False))
    assert all(loss.isfinite() for loss in empty.values())
    features[0, 1:5, 4:7] = 3
    targets, optimizer = targets_of([[4, 1, 7, 5]], [1]), torch.optim.Adam(head.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            losses = head.losses([features], targets)
        sum(losses.values()).backward()
        optimizer.step()
    scores, boxes, _ = head(features[None])
    row, label = divmod(int(scores.argmax()), 2)
    assert label == 1 and box_iou(boxes[0, [row]], targets.boxes[0]) > 0.6


@pytest.mark.filterwarnings("ignore")
def test_it_exports_to_onnx_for_maps_of_any_size():
    onnxruntime = pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    head, file = TwoStageHead(64, 2, channels=16, num_proposals=50).eval(), io.BytesIO()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {2: "H", 3: "W"}}}
    torch.onnx.export(head, (torch.randn(1, 64, 6, 8),), file, dynamo=False, **options)
    features = torch.randn(1, 64, 11, 5)
    outputs = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": features.numpy()})
    for found, expected in zip(outputs, head(features), strict=True):
        torch.testing.assert_close(torch.from_numpy(found), expected, atol=1e-3, rtol=0)
