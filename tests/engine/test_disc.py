import pytest
import torch
from detectron2.engine import hooks

from spdl_d2 import Predictor, SelfPacedTrainer
from tests.helpers import TINY, read_json, toy_config


def test_each_phase_trains_its_own_net_only(toy, tmp_path, caplog):
    trainer = SelfPacedTrainer(
        toy_config(toy, tmp_path, "SPDL.DISC.NOISE", 1e-9, config="disc_voc07")
    )
    model, before, moved = trainer.model, {}, {}

    def weights():
        return {
            "prediction": model.head.classify.weight,
            "conditional": model.conditional.mix.weight,
        }

    def compare(_):
        changed = {name for name, x in weights().items() if not torch.equal(x, before[name])}
        moved.setdefault(trainer.hook.iteration, set()).update(changed)

    def remember(_):
        before.update({name: x.clone() for name, x in weights().items()})

    trainer.register_hooks([hooks.CallbackHook(before_step=remember, after_step=compare)])
    stages = trainer.train()["stages"]
    assert list(moved.values()) == [{"prediction"}, {"conditional"}] * 2 + [{"prediction"}]
    assert [stage["name"] for stage in stages] == ["W0", "W1", "W2"]
    metrics = (tmp_path / "metrics.json").read_text()
    assert all(f"DIV/{term}" in metrics for term in ("cross", "conditional", "prediction"))
    assert "collapsed" in caplog.text


def test_a_users_images_get_agreement_and_a_list_to_review(toy, tmp_path, spdl):
    run = tmp_path / "run"
    spdl("train", toy / "JPEGImages", "--out", run, "--config", "disc_voc07", *TINY)
    spdl("label", run, "--out", tmp_path)
    labels = read_json(tmp_path / "annotations.json")["annotations"]
    assert len(labels) >= 15 and all(0 <= item["agreement"] <= 1 for item in labels)
    spdl("report", run)
    first = (run / "report.html").read_text().split("Least certain")[1].split("agreement ")[1][:4]
    assert float(first) == pytest.approx(min(item["agreement"] for item in labels), abs=0.006)
    assert not any("conditional" in key for key in torch.load(run / "model_final.pth")["model"])
    assert len(Predictor(run, min_score=0)(toy / "JPEGImages/000.jpg")) > 0
