import json

import pytest

from spdl_d2.cli.train_net import main
from tests.helpers import TINY, read_json


def test_it_trains_and_scores_on_a_coco_file_of_ones_own(toy, toy_run, tmp_path, spdl, capsys):
    spdl("label", toy_run, "--out", tmp_path)

    def train_net(name, *flags, file="annotations.json"):
        coco = ["--coco", name, tmp_path / file, toy / "JPEGImages"]
        sets = ["DATASETS.TRAIN", [name], "DATASETS.TEST", [name], "SPDL.ITERATIONS", 0]
        arguments = ["--config-file", "default", *flags, *coco, *TINY, *sets]
        main([*map(str, arguments), "OUTPUT_DIR", str(tmp_path / "run")])

    train_net("own_file")
    (stage,) = read_json(tmp_path / "run/results.json")["stages"]
    capsys.readouterr()
    train_net("own_file_again", "--eval-only")
    printed = capsys.readouterr().out
    assert json.loads(printed[printed.index("{\n") :])["mAP"] == pytest.approx(stage["mAP"])
    with pytest.raises(SystemExit, match=r"needs a file and a folder, not .*nowhere\.json"):
        train_net("no_file", file="nowhere.json")
