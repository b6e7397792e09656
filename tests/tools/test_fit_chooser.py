import sys

import numpy as np
import pytest

from spdl_d2.seeding.choose import WEIGHTS, Weights
from tests.helpers import REAL_BACKBONE, TINY, read_json


def test_each_set_is_scored_with_the_table_that_the_others_like(tool):
    scores = np.array([[5, 5, 5], [20, 4, 4], [0, 6, 6]])
    assert tool("weights.chooser").left_out_scores(scores).tolist() == [0, 4, 4]


def test_a_weight_moves_to_where_all_sets_gain_and_not_for_one_set(tool):
    def measure(weights):
        shared = -10 * abs(np.log(weights.least_clarity / WEIGHTS.least_clarity / 1.5**2))
        size = np.log(weights.powers["size"] / WEIGHTS.powers["size"])
        return {"a": shared + 9 * size, "b": shared - size, "c": shared - size}

    fitted = tool("weights.chooser").search(WEIGHTS, ["size", "least_clarity"], measure)
    assert fitted.least_clarity == pytest.approx(WEIGHTS.least_clarity * 1.5**2)
    assert (fitted.trust, fitted.powers) == (WEIGHTS.trust, WEIGHTS.powers)


def test_the_command_writes_a_table_that_loads(tool, bench, tmp_path, monkeypatch, capsys):
    flags = ["--sets", bench, "--out", tmp_path / "out", "--settings", *TINY, *REAL_BACKBONE]
    monkeypatch.setattr(sys, "argv", ["", *map(str, flags)])
    with pytest.raises(SystemExit, match="two sets or more"):
        tool("weights.__main__").main()
    (bench / "again").symlink_to(bench / "toy")
    tool("weights.__main__").main()
    assert "prior x 1.50" in capsys.readouterr().out
    fitted = Weights(**read_json(tmp_path / "out/chooser.json"))
    assert (
        fitted.trust["sam"] == WEIGHTS.trust["sam"]
        and fitted.powers.keys() == WEIGHTS.powers.keys()
    )
