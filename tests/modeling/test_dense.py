import pytest
import torch
from torchvision.ops import box_iou, generalized_box_iou_loss

from spdl_d2.modeling.two_stage.crops import choose_aims, random_crops
from spdl_d2.modeling.two_stage.dense import DenseHead, attended_extent, cell_centers
from spdl_d2.modeling.two_stage.dense_loss import (
    DenseTargets,
    assign_cells,
    cells_inside,
    dense_loss,
)

CENTERS = cell_centers(torch.zeros(6, 8))


def targets_of(boxes, classes, ignore=False, valid=True, background=(1.0, 1.0)):
    shape = (1, len(classes))
    return DenseTargets(
        boxes=torch.tensor([boxes], dtype=torch.float32),
        classes=torch.tensor([classes]),
        valid=torch.tensor(valid).expand(shape),
        ignore=torch.tensor(ignore).expand(shape),
        image_weights=torch.ones(1),
        background_weights=torch.tensor([background]),
    )


def score_gradients(targets):
    """(6, 8, 2): positive where the loss wants a lower score."""
    logits = torch.zeros(1, 48, 2, requires_grad=True)
    boxes = torch.cat([CENTERS - 1, CENTERS + 1], dim=1)[None]
    sum(dense_loss(logits, boxes, CENTERS, targets).values()).backward()
    return logits.grad.view(6, 8, 2)


def test_an_unknown_class_is_taught_as_absent_only_on_the_cells_of_an_object():
    gradients = score_gradients(targets_of([[1, 1, 6, 5]], [0], background=(1.0, 0.0)))
    assert (gradients[..., 1] > 0).sum() == 10 and (gradients[..., 1] == 0).sum() == 38
    assert not gradients[:, 6:, 1].any() and gradients[:, 6:, 0].all()


def test_cells_with_one_embedding_get_the_box_around_them():
    inside = torch.zeros(6, 8, dtype=torch.bool)
    inside[1:4, 2:7] = True
    embeddings = 6.0 * torch.stack([inside, ~inside], dim=-1).view(1, 48, 2)
    center, half_sides = attended_extent(embeddings, torch.full((1, 48, 1), 1e3), CENTERS)
    boxes = torch.cat([center - half_sides, center + half_sides], dim=-1)[0, inside.flatten()]
    torch.testing.assert_close(boxes, torch.tensor([2.0, 1, 7, 4]).expand(15, 4), atol=1e-3, rtol=0)


def test_the_box_loss_agrees_with_torchvision():
    torch.manual_seed(0)
    boxes = torch.cat([CENTERS - 3 * torch.rand(48, 2), CENTERS + 3 * torch.rand(48, 2)], dim=1)
    targets = targets_of([[1, 1, 6, 5]], [0])
    arguments = torch.zeros(1, 48, 2), boxes[None], CENTERS, targets
    qualities = assign_cells(*arguments[:2], cells_inside(CENTERS, targets.boxes), targets)[1][0]
    each = generalized_box_iou_loss(boxes, targets.boxes[0].expand(48, 4))
    expected = 2 * (each * qualities).sum() / qualities.sum().clamp(min=1)
    assert (qualities > 0).sum() == 10
    torch.testing.assert_close(dense_loss(*arguments)["loss_dense_box"], expected)


def test_an_object_between_the_cell_centers_gets_cells():
    boxes = torch.cat([CENTERS - 1, CENTERS + 1], dim=1)[None]
    targets = targets_of([[2.8, 2.8, 3.2, 3.2]], [1])
    qualities = assign_cells(
        torch.zeros(1, 48, 2), boxes, cells_inside(CENTERS, targets.boxes), targets
    )[1]
    assert qualities.view(6, 8).nonzero().tolist() == [[2, 2], [2, 3], [3, 2], [3, 3]]


def test_an_ignored_box_is_still_background_of_other_classes():
    gradients = score_gradients(targets_of([[0, 0, 4, 6]], [0], ignore=True))
    assert (gradients[:, :4, 0] == 0).all()
    assert (gradients[:, 4:, 0] > 0).all() and (gradients[..., 1] > 0).all()


def test_padding_is_background_by_the_weight_of_its_class():
    gradients = score_gradients(targets_of([[0, 0, 4, 6]], [0], valid=False, background=(0.25, 1)))
    assert (gradients > 0).all()
    torch.testing.assert_close(4 * gradients[..., 0], gradients[..., 1])


@pytest.mark.parametrize("seed", range(5))
def test_boxes_follow_their_objects_into_crops(seed):
    torch.manual_seed(seed)
    features = [torch.zeros(1, 20, 30), torch.zeros(1, 28, 14)] * 4
    for image in features:
        image[:, 4:15, 3:10] = 1
    crops = random_crops(features, size=16)
    boxes, visible = crops.apply_boxes(torch.tensor([3.0, 4, 10, 15]).expand(8, 1, 4))
    centers = cell_centers(crops.features)
    for crop, box, share in zip(crops.features, boxes[:, 0], visible[:, 0], strict=True):
        lit = centers[crop.flatten() > 0.5]
        if share > 0.3:
            extent = torch.cat([lit.amin(0) - 0.5, lit.amax(0) + 0.5])
            torch.testing.assert_close(box, extent, atol=0.51, rtol=0)
        assert share > 0 or not len(lit)


@pytest.mark.parametrize("box", [[40, 2, 42.5, 4], [1, 20, 47, 23], [3, 1, 45, 35], [0, 0, 48, 36]])
def test_an_aimed_crop_holds_its_object_however_small_or_large(box):
    torch.manual_seed(0)
    crops = random_crops([torch.zeros(1, 36, 48)] * 50, size=16, aims=[box] * 50)
    assert crops.apply_boxes(torch.tensor(box).float().expand(50, 1, 4))[1].min() > 0.999
    assert len(crops.windows.unique(dim=0)) > 1 or box[2] - box[0] > 40


def test_crops_aim_only_at_sure_objects():
    boxes = [[0, 0, 1, 1], [2, 2, 5, 5]]
    assert choose_aims(targets_of(boxes, [0, 1], ignore=[True, False]), 1) == [boxes[1]]
    assert choose_aims(targets_of(boxes, [0, 1], ignore=True), 1) == [None]
    assert choose_aims(targets_of(boxes, [0, 1]), 0) == [None]


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_the_head_learns_two_objects(mixed_precision):
    torch.manual_seed(0)
    head, features = DenseHead(64, 2, channels=16, num_blocks=1), torch.randn(1, 64, 6, 8)
    targets = targets_of([[0, 0, 3, 5], [4, 2, 8, 4]], [0, 1])
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    for _ in range(60):
        with torch.autocast("cpu", torch.bfloat16, mixed_precision):
            logits, boxes = head(features)
            losses = dense_loss(logits, boxes, CENTERS, targets)
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
    best_boxes = boxes[0, logits[0].argmax(0)]
    assert (box_iou(best_boxes, targets.boxes[0]).diagonal() > 0.7).all()
