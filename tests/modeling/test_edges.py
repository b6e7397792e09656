"""The edge refiner that comes with the package, and its tuning."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from detectron2.data import transforms
from PIL import Image
from torch.nn import functional as F

from spdl_d2.data.mapper import PseudoBoxMapper
from spdl_d2.data.source import ImageSource
from spdl_d2.engine.edges import refine_seeds, tune_edges
from spdl_d2.methods.scorer import Scorer
from spdl_d2.modeling.edges import EdgeRefiner, edge_loss, jitter_boxes, sample_windows
from spdl_d2.modeling.pretrained import FOLDER, load_prior, load_refiner
from spdl_d2.structures.boxes import ScoredBoxes, iou_xyxy
from spdl_d2.structures.records import ImageRecord
from tests.helpers import tiny_model

SQUARE = [40, 30, 100, 90]


def scene():
    rgb = np.random.default_rng(0).integers(90, 130, (120, 160, 3), np.uint8)
    rgb[30:90, 40:100] = 220, 40, 30
    return rgb


@pytest.fixture
def record(tmp_path):
    Image.fromarray(scene()).save(tmp_path / "a.png")
    return ImageRecord(str(tmp_path / "a.png"), "a.png", 0, 160, 120, "", [0])


def test_the_weights_are_small_and_the_prior_refuses_another_backbone():
    assert 0 < sum(path.stat().st_size for path in FOLDER.iterdir()) < 8e6
    assert load_prior("another") is None


def test_a_window_shows_the_box_with_its_surroundings():
    columns = (torch.arange(100.0) + 0.5).expand(1, 10, -1)
    window = sample_windows(columns, torch.tensor([[0.4, 0.4, 0.6, 0.6]]), 4)
    assert window[0, 0, 1].tolist() == pytest.approx([38, 46, 54, 62], abs=1e-3)


def test_rough_boxes_move_onto_the_edges_with_any_backbone():
    pixels, corner = torch.tensor(scene()).permute(2, 0, 1), torch.tensor([160, 120] * 2)
    torch.manual_seed(0)
    exact = torch.tensor([SQUARE]) / corner
    rough = jitter_boxes(exact.repeat(20, 1), 0.12)
    is_red = F.avg_pool2d((pixels[:1] > 200).float(), 10)
    features = (
        torch.randn(32, 2).matmul(torch.cat([is_red, 1 - is_red]).flatten(1)).view(32, 12, 16)
    )
    moved = load_refiner(32, "")(pixels, features + 0.5 * torch.randn_like(features), rough, 2)
    before, after = (iou_xyxy(x.numpy(), exact.numpy()).mean() for x in (rough, moved))
    assert after > before + 0.02


def test_tuning_teaches_it_the_margin_that_a_person_leaves(record):
    model, loose = tiny_model(config="default").eval(), np.array([[32, 22, 108, 98]])
    source = ImageSource(model.resize, None, None, 0)

    def fit():
        rough = ScoredBoxes([[36, 26, 104, 94]], [0], [1])
        (moved,) = Scorer.load(model, source, [record]).refine_boxes([rough], [np.ones(1, bool)])
        return iou_xyxy(moved.boxes, loose).item()

    before = fit()
    tune_edges(model, source, [replace(record, verified=ScoredBoxes(loose, [0], [1]))], 30, 0)
    assert before < 0.83 and fit() > 0.9
    assert not any(x.requires_grad for x in model.edges.parameters())


def test_a_state_loads_with_and_without_a_refiner():
    plain, refining = (tiny_model("SPDL.EDGES.PASSES", x, config="default") for x in (0, 2))
    plain.restore(refining.trained_state(), "")
    refining.restore(plain.trained_state(), "")
    assert plain.edges is None and not refining.train().edges.training
    assert "edges.bias" in refining.detector_state(refining.state_dict())


def test_an_image_of_a_handed_class_is_never_flipped(record):
    model = tiny_model(config="default")
    source = ImageSource(model.resize, None, None, 0, handed=frozenset([1]))
    mapper = PseudoBoxMapper(True, augmentations=[transforms.RandomFlip(1)], resize=model.resize)
    for label, is_left in [(0, False), (1, True)]:
        entry = mapper(source.dataset_dict(record, ScoredBoxes([SQUARE], [label], [1])))
        centre = entry["instances"].gt_boxes.get_centers()[0, 0]
        assert (centre < entry["input_size"][1] / 2) == is_left


def test_tuning_sees_what_detection_does_and_needs_no_gradient_that_mps_lacks():
    refiner, boxes = EdgeRefiner(8).eval(), torch.tensor([[0.0, 0.1, 0.6, 0.9]])
    torch.nn.init.normal_(refiner.project.weight)
    inputs = torch.rand(3, 40, 60), torch.randn(8, 4, 6), boxes
    with torch.profiler.profile() as profile:
        colours, tokens = refiner.windows(*inputs)
        edge_loss(refiner.logits(colours, tokens), boxes, boxes, None).backward()
    operations = {event.name for event in profile.events()}
    assert "aten::convolution_backward" in operations and refiner.project.weight.grad.any()
    assert "aten::grid_sampler_2d_backward" not in operations
    with torch.no_grad():
        torch.testing.assert_close(refiner.windows(*inputs)[1], tokens)


def test_a_refiner_that_is_switched_off_moves_nothing():
    refiner, boxes = load_refiner(8, ""), torch.tensor([[0.2, 0.3, 0.6, 0.9]])
    inputs = 255 * torch.rand(3, 60, 80), torch.randn(8, 5, 6), boxes
    assert (refiner(*inputs, 2) - boxes).abs().max() > 0.005
    refiner.switch_off()
    assert (refiner(*inputs, 2) - boxes).abs().max() < 0.002


@pytest.mark.parametrize(
    ("shift", "box", "is_on"), [(0.025, [44, 33, 104, 93], True), (0.25, [80, 60, 100, 90], False)]
)
def test_a_refiner_that_strays_only_moves_sides_inwards_and_is_switched_off(
    record, monkeypatch, shift, box, is_on
):
    model = tiny_model(config="default").eval()
    monkeypatch.setattr(model.edges, "forward", lambda *inputs: inputs[2] + shift)
    source, seeds = ImageSource(model.resize, None, None, 0), [ScoredBoxes([SQUARE], [0], [1])]
    (found,) = refine_seeds(model, source, [record], seeds)
    assert found.boxes.round().tolist() == [box] and model.edges.predict.weight.any() == is_on
