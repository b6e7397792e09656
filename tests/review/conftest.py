import pytest


@pytest.fixture(autouse=True)
def _own_secret(monkeypatch, tmp_path):
    monkeypatch.setattr("spdl_d2.review.access.user_state_path", lambda _: tmp_path / "state")
