import pytest
import torch
from detectron2.engine import hooks
from detectron2.structures import Instances

from spdl_d2 import Protocol, SelfPacedTrainer, register_protocol
from spdl_d2.modeling.fast_rcnn.distillation import distillation_loss, untaught_mask
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import assert_same_model, toy_config


@register_protocol("drops_cats")
class DropsCats(Protocol):
    def select(self, candidates, state):
        return {i: x[x.classes == 0] for i, x in enumerate(state.first_boxes) if 0 in x.classes}


def test_dropped_classes_and_tags_without_a_box_are_untaught():
    def image(tags, boxed):
        instances = Instances((9, 9), gt_classes=torch.tensor(boxed, dtype=torch.int64))
        return {"masked_classes": [3], "tags": tags, "instances": instances}

    mask = untaught_mask([image([0, 1], [1]), image([], [])], 4)
    assert mask.int().tolist() == [[1, 0, 0, 1], [0, 0, 0, 1]]


def test_only_a_held_classes_odds_against_the_background_count():
    before, now = torch.zeros(1, 2, 3), torch.tensor([[[7.0, 5.0, 2.0], [1.0, 1.0, 1.0]]])
    is_held = torch.tensor([[[False, True], [False, True]]])
    # The first RoI's odds moved by 3, which smooth L1 makes 2.5. The second's did not move.
    assert distillation_loss(now, before, is_held) == 2.5 / 2
    assert distillation_loss(now, before, is_held & False) == 0


def trainer(toy, out, weight):
    settings = ["SPDL.PROTOCOL", "drops_cats", "SPDL.ITERATIONS", 1, "SPDL.MIN_STEPS", 30]
    settings += ["SPDL.SOLVER.SPARE_DROPPED_CLASSES", True, "SPDL.SOLVER.DISTILL_WEIGHT", weight]
    return SelfPacedTrainer(toy_config(toy, out, *settings))


def drift_of_cats(trained):
    """How far round 1 moved the cats' log odds on the proposals of the training images."""
    model, prepared, odds = trained.model.eval(), trained.hook._prepared, []
    features = prepared.source.features(model, prepared.samples)
    boxes = torch.tensor([[x, 10.0, x + 40, 50] for x in range(0, 70, 10)])
    for _ in range(2):
        logits, _ = model.head(
            model.head.prepare_padded(features), boxes.expand(len(features), -1, -1)
        )
        odds.append(logits[..., 1] - logits[..., 2])
        model.restore(ModelFolder(trained.cfg.OUTPUT_DIR).init_weights(), "W0")
    return (odds[0] - odds[1]).abs().mean()


def test_it_holds_a_dropped_class_and_a_resumed_round_keeps_its_target(toy, tmp_path):
    spared, held = trainer(toy, tmp_path / "spared", 0.0), trainer(toy, tmp_path / "held", 1.0)
    spared.train(), held.train()
    assert drift_of_cats(held) < drift_of_cats(spared) / 2

    def stop(running):
        if running.iter == 20:
            raise InterruptedError

    stopped = trainer(toy, tmp_path / "resumed", 1.0)
    stopped.register_hooks([hooks.CallbackHook(after_step=stop)])
    with pytest.raises(InterruptedError):
        stopped.train()
    SelfPacedTrainer(stopped.cfg).train()
    assert_same_model(tmp_path / "held", tmp_path / "resumed")
    assert not any("last_head" in key for key in ModelFolder(tmp_path / "held").weights())
