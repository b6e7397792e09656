import importlib

import pytest

from tests.helpers import ROOT


@pytest.fixture
def tool(monkeypatch):
    """Import a module of tools/ by its name."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module
