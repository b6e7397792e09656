import errno
import shutil

import numpy as np
import pytest

from spdl_d2 import SpdlError
from spdl_d2.utils.cache import Cache
from spdl_d2.utils.files import atomic_write


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPDL_CACHE", str(tmp_path))


def fetch(stored, digest, value):
    return stored.fetch(digest, lambda: {"x": np.full(1000, value)})["x"][0]


def test_results_are_reused_only_under_the_same_key_and_settings():
    assert fetch(Cache().namespace("a", 1), "aa", 1) == 1
    assert fetch(Cache().namespace("a", 1), "aa", 2) == 1
    assert fetch(Cache().namespace("a", 1), "ab", 3) == 3
    assert fetch(Cache().namespace("a", 2), "aa", 4) == 4


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:500], lambda x: x[:900] + b"\xff" + x[901:]]
)
def test_a_damaged_entry_is_named_and_rebuilt(tmp_path, caplog, damage):
    stored = Cache().namespace("a", 1)
    fetch(stored, "aa", 1)
    (path,) = tmp_path.rglob("*.npz")
    path.write_bytes(damage(path.read_bytes()))
    assert [fetch(stored, "aa", 2), fetch(stored, "aa", 3)] == [2, 2]
    assert f"{path} is damaged" in caplog.text


@pytest.mark.parametrize(("limit", "stored"), [(0, 0), (20e-6, 2)])
def test_the_limit_holds_across_runs(tmp_path, limit, stored):
    for value in range(5):
        assert fetch(Cache(limit).namespace("a", 1), f"a{value}", value) == value
    assert len(list(tmp_path.rglob("*.npz"))) == stored


def test_a_cache_that_cannot_fit_is_refused_before_filling(tmp_path):
    with pytest.raises(SpdlError, match=r"free space.*SPDL_CACHE"):
        Cache().announce("features", 2 * shutil.disk_usage(tmp_path).total)


def test_a_full_disk_keeps_the_old_file(tmp_path):
    path = tmp_path / "results.json"
    path.write_text("old")
    with pytest.raises(SpdlError, match=r"results\.json: No space"), atomic_write(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]
