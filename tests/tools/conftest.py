import importlib

import pytest

from tests.helpers import ROOT


@pytest.fixture
def tool(monkeypatch):
    """Import a module of tools/ by its name."""
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"tools.{name}")


@pytest.fixture
def bench(tool, toy, tmp_path):
    sets = tool("accuracy.sets")
    names = {"train": "trainval", "val": "test", "test": "both"}
    splits = {split: sets.voc_split(toy, name) for split, name in names.items()}
    sets.lay_out(splits, sets.voc_boxes, tmp_path / "bench/toy")
    return tmp_path / "bench"
