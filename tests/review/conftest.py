from types import SimpleNamespace

import numpy as np
import pytest

from spdl_d2.review.candidates import Candidates
from spdl_d2.structures.boxes import NO_BOXES
from tests.review.browser import MARKUP, chromium
from tests.review.driving import FIRST
from tests.review.runs import LEFT, boxes, write_run


@pytest.fixture(autouse=True)
def _own_secret(monkeypatch, tmp_path):
    monkeypatch.setattr("spdl_d2.review.access.user_state_path", lambda _: tmp_path / "state")


@pytest.fixture(scope="module")
def window():
    with chromium() as context:
        yield context


@pytest.fixture
def candidates(monkeypatch):
    """Rows of (box, score, which look) that a test can fill, to be every image's candidates."""
    rows = []

    def find(_):
        corners, scores, looks = (np.array([row[x] for row in rows]) for x in range(3))
        return Candidates(corners.reshape(-1, 4), scores, np.eye(9)[looks.astype(int)])

    finder = SimpleNamespace(in_image=find, near=lambda *_: NO_BOXES)
    monkeypatch.setattr("spdl_d2.review.proposing.CandidateFinder", lambda _: finder)
    return rows


@pytest.fixture
def run(tmp_path, candidates):
    """Five images with a bird each, of which the last is the least sure."""
    names = [FIRST, *(f"{index}.png" for index in range(1, 5))]
    labels = [boxes((LEFT, 0, 0.9 - index / 10)) for index in range(5)]
    return write_run(tmp_path, labels, ["bird", MARKUP], names=names)
