import hashlib
import itertools
import runpy
import tarfile

import numpy as np
import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

from spdl_d2.modeling.backbones import convnets
from tests.engine.test_configs import SMALL_NETWORK
from tests.helpers import (
    ROOT,
    TINY,
    assert_same_model,
    read_json,
    register_toy,
    slim_convnet,
    write_tiny_dinov2,
)


def test_the_download_is_verified_and_unpacked(toy, tmp_path):
    script = runpy.run_path(str(ROOT / "datasets/download_voc.py"))
    with tarfile.open(tmp_path / "voc.tar", "w") as archive:
        archive.add(toy, "VOCdevkit/VOC2007")
    script["ARCHIVES"]["2007"] = {"voc.tar": "0" * 32}
    with pytest.raises(SystemExit, match=r"voc\.tar is damaged"):
        script["download"]("2007", tmp_path / "sets", tmp_path.as_uri())
    assert not (tmp_path / "sets/VOC2007").exists()
    script["ARCHIVES"]["2007"]["voc.tar"] = hashlib.md5(
        (tmp_path / "voc.tar").read_bytes()
    ).hexdigest()
    script["download"]("2007", tmp_path / "sets", tmp_path.as_uri())
    assert len(list((tmp_path / "sets/VOC2007/JPEGImages").iterdir())) == 12


def test_an_ablation_shares_w0_and_gives_the_spread(toy, tmp_path):
    sets = ["DATASETS.TRAIN", str([register_toy(toy)]), "DATASETS.TEST", str([register_toy(toy)])]
    sets += ["SPDL.BACKBONE.WEIGHTS", write_tiny_dinov2(tmp_path / "weights")]
    flags = ["--protocols", "sp,mil", "--seeds", "2", "--out", str(tmp_path)]
    runpy.run_path(str(ROOT / "tools/ablation.py"))["main"]([*flags, *TINY, *sets])
    paths = sorted(tmp_path.glob("*/seed*/results.json"))
    scores = np.array([[x["mAP"] for x in read_json(path)["stages"]] for path in paths])
    assert scores.shape == (4, 3) and len(set(scores[:, 0])) == 1
    row = next(x for x in (tmp_path / "table.md").read_text().splitlines() if "mil" in x)
    assert (
        row.split("|")[4].strip() == f"{scores[:2, 2].mean():.1f} ± {scores[:2, 2].std(ddof=1):.1f}"
    )
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_table_8_on_one_config_gives_each_rounds_selection_and_is_not_run_twice(toy, tmp_path):
    sets = ["DATASETS.TRAIN", str([register_toy(toy)]), "DATASETS.TEST", str([register_toy(toy)])]
    sets += ["SPDL.BACKBONE.WEIGHTS", write_tiny_dinov2(tmp_path / "weights")]
    command = ["--config", "ablations/sp", "--seeds", "1", "--out", str(tmp_path), *TINY, *sets]
    main = runpy.run_path(str(ROOT / "tools/ablation.py"))["main"]
    main(command)
    sp, mil, curriculum = (
        read_json(tmp_path / name / "seed0/results.json")["stages"]
        for name in ("sp", "mil", "curriculum")
    )
    assert [x["mined_share"] for x in mil] == [100, 100, None]
    assert mil[1]["selected_by_class"] == {"bird": 8, "cat": 5}
    assert len(sp[1]["selected_by_class"]) == 1 and curriculum[1]["selected_images"] == 11 // 2
    # In the last round, Algorithm 1 takes every image that passes line 5.
    assert sp[1]["mined_share"] == pytest.approx(100 * sp[2]["selected_images"] / 11)
    table, model = (tmp_path / "table.md").read_text(), tmp_path / "sp/seed0/model_final.pth"
    assert "the paper's mil" in table and f"| 8 ({mil[1]['AP']['bird']:.1f})" in table
    written = model.stat().st_mtime_ns
    main(command)
    assert model.stat().st_mtime_ns == written and (tmp_path / "table.md").read_text() == table


def test_the_papers_table_8_continues_wherever_it_is_stopped(toy, tmp_path, monkeypatch):
    settings = SMALL_NETWORK | {
        "DATASETS.TRAIN": [register_toy(toy, "both")],
        "DATASETS.TEST": [register_toy(toy)],
        "SOLVER.CHECKPOINT_PERIOD": 2,
        "SPDL.BACKBONE.CONVNET": "alexnet",  # Slimmed, it is much quicker to store.
        "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 6,
        "SPDL.CLASSIFIER.CROP_SIZE": 0,
        "SPDL.CLASSIFIER.STEPS": 5,
        "SPDL.INIT.CLASS_CAPS": [],
        "SPDL.INIT.MIN_STEPS": 5,
        "SPDL.ITERATIONS": 1,
        "SPDL.MIN_STEPS": 5,
    }
    command = ["--config", "paper/voc07_resnet18_cached", "--protocols", "sp", "--seeds", "1"]
    words = [*TINY, *(str(x) for pair in settings.items() for x in pair)]
    main = runpy.run_path(str(ROOT / "tools/ablation.py"))["main"]
    monkeypatch.setattr(convnets, "get_model", slim_convnet)
    main([*command, "--out", str(tmp_path / "whole"), *words])

    # The classifier, Init and the round each take five steps, so each is stopped once.
    steps = itertools.count(1)

    def stop_now_and_then(*_):
        if next(steps) % 6 == 3:
            raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(stop_now_and_then):
        for _ in range(3):
            with pytest.raises(SystemExit, match="130"):
                main([*command, "--out", str(tmp_path / "stopped"), *words])
        main([*command, "--out", str(tmp_path / "stopped"), *words])
    assert_same_model(tmp_path / "whole/sp/seed0", tmp_path / "stopped/sp/seed0")


def test_predictive_power_on_a_worked_example():
    power = runpy.run_path(str(ROOT / "tools/agreement.py"))["predictive_power"]
    values, correct = np.array([8, 1, 7, 2, 6, 3, 5, 4]), np.array([1, 0, 1, 0, 0, 1, 1, 0], bool)
    # The correct 3, 5, 7 and 8 beat 2, 3, 4 and 4 of the wrong 1, 2, 4 and 6.
    assert power(values, correct) == [0, 50, 50, 100, 13 / 16]
