import pytest
import torch
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

from spdl_d2 import SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.modeling.schedule import build_optimizer
from tests.helpers import TINY, tiny_model

UNFROZEN = ["SPDL.BACKBONE.FROZEN", False, "MODEL.ROI_HEADS.NUM_CLASSES", 2]


@pytest.mark.parametrize(("solver", "blocks"), [("muon", 0), ("adamw", 1)])
def test_the_two_stage_detector_trains_its_backbone_at_a_rate_of_its_own(solver, blocks):
    settings = ["SPDL.SOLVER.NAME", solver, "SPDL.BACKBONE.TRAINED_BLOCKS", blocks]
    rates = ["SOLVER.BASE_LR", 0.01, "SPDL.BACKBONE.LR_FACTOR", 0.1, "SOLVER.WEIGHT_DECAY", 0.0]
    cfg = load_config("default", [*TINY, *UNFROZEN, *settings, *rates])
    torch.manual_seed(0)
    model = build_model(cfg).train()
    before = {name: x.clone() for name, x in model.state_dict().items()}
    optimizer, boxes = build_optimizer(cfg, model), Boxes(torch.tensor([[5.0, 5, 50, 40]]))
    instances = Instances((56, 70), gt_boxes=boxes, gt_classes=torch.tensor([1]))
    images = [{"image": 255 * torch.rand(3, 56, 70), "instances": instances} for _ in range(2)]
    sum(model(images).values()).backward()
    optimizer.step()

    # Adam's first step moves a weight by the learning rate.
    moved = {name: float((x - before[name]).abs().max()) for name, x in model.state_dict().items()}
    assert moved["head.dense.classify.bias"] == pytest.approx(0.01, rel=0.01)
    assert moved["backbone.blocks.1.fc1.weight"] == pytest.approx(0.001, rel=0.01)
    for name in ("backbone.blocks.0.fc1.weight", "backbone.patches.weight", "backbone.positions"):
        assert moved[name] == pytest.approx(0 if blocks else 0.001, rel=0.01)


def test_more_trained_blocks_than_there_are_is_refused():
    with pytest.raises(SpdlError, match="this backbone has 2 blocks"):
        tiny_model(*UNFROZEN, "SPDL.BACKBONE.TRAINED_BLOCKS", 3)
