import errno
import shutil

import numpy as np
import pytest

from spdl_d2 import SpdlError
from spdl_d2.api.cache import cache
from spdl_d2.utils.cache import Cache
from spdl_d2.utils.files import atomic_write
from tests.helpers import write

ROOM_FOR_THREE = 28e-6  # In GB.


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


def run(*digests, limit=ROOM_FOR_THREE):
    """A job that uses these entries. It goes on running while the result is held."""
    stored = Cache(limit).namespace("a", 1)
    for digest in digests:
        fetch(stored, digest, 1)
    return stored


def entries(folder):
    return "".join(sorted(path.stem for path in folder.rglob("*.npz")))


def test_a_limit_of_0_stores_nothing(tmp_path):
    run("a", limit=0)
    assert not list(tmp_path.iterdir())


def test_the_least_recently_used_entry_is_evicted(tmp_path):
    run(*"abc")
    run(*"ad")
    assert entries(tmp_path) == "acd"


def test_a_run_that_outgrows_the_limit_keeps_what_it_has(tmp_path):
    run("x")
    assert "a" in run(*"abcde" * 2) and entries(tmp_path) == "abc"


def test_what_another_job_uses_is_neither_evicted_nor_cleared(tmp_path):
    run("x")
    running = run(*"ab")
    assert cache(clear=True).files == {"a": 2}
    run(*"cd")
    assert entries(tmp_path) == "abc"
    del running
    run(*"de")
    assert entries(tmp_path) == "cde"


def test_clearing_deletes_earlier_generations_and_a_killed_jobs_entries_but_nothing_else(tmp_path):
    run("a")
    for name in ("features-0123456789abcdef/ab/ab.npz", "my-data/ab/mine.npz", ".running/1-a.lock"):
        write(tmp_path / name, "12345")
    assert cache().sizes["features"] == 5
    assert cache(clear=True).sizes == {} and entries(tmp_path) == "mine"


def test_an_entry_holds_only_the_arrays_that_were_given():
    assert list(run("a").fetch("a", dict)) == ["x"]


def test_a_cache_that_cannot_fit_is_refused_before_filling(tmp_path):
    with pytest.raises(SpdlError, match=r"free space.*SPDL_CACHE"):
        Cache(-1).announce("features", 2 * shutil.disk_usage(tmp_path).total)


def test_a_full_disk_keeps_the_old_file(tmp_path):
    path = tmp_path / "results.json"
    path.write_text("old")
    with pytest.raises(SpdlError, match=r"results\.json: No space"), atomic_write(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]
