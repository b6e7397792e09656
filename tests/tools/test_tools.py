import hashlib
import runpy
import tarfile

import numpy as np
import pytest

from tests.helpers import ROOT, TINY, read_json, register_toy, write_tiny_dinov2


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


def test_predictive_power_on_a_worked_example():
    power = runpy.run_path(str(ROOT / "tools/agreement.py"))["predictive_power"]
    values, correct = np.array([8, 1, 7, 2, 6, 3, 5, 4]), np.array([1, 0, 1, 0, 0, 1, 1, 0], bool)
    # The correct 3, 5, 7 and 8 beat 2, 3, 4 and 4 of the wrong 1, 2, 4 and 6.
    assert power(values, correct) == [0, 50, 50, 100, 13 / 16]
