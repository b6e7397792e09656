"""`spdl predict` in two processes that are set up as torchrun does it.

They are forked from a server, which spares each the seconds that importing torch takes. A fork of
the tests' own process could hang on the threads that earlier tests left in libraries.
"""

import multiprocessing
import os
import signal
import sys
from unittest import mock

import pytest
from detectron2.engine.launch import _find_free_port
from PIL import Image

from spdl_d2.cli.main import main
from tests.export.conftest import STORED_RUN, files_in
from tests.export.scenes import BrightSpots, scene, write_clip
from tests.helpers import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
ROUND = "spdl_d2.export.team._ROUND", 2


@pytest.fixture
def command(detector, tmp_path, monkeypatch):
    """Gives the words for an --out. The source has 20 images and 31 frames, and two bad files."""
    monkeypatch.setattr(*ROUND)
    write_clip(tmp_path / "card/a.mp4")
    write_clip(tmp_path / "card/c.mp4", [scene(index) for index in range(11)])
    write(tmp_path / "card/b.mp4", "cut short")
    write(tmp_path / "card/05.jpg", "cut short")
    for index in range(20):
        Image.fromarray(scene(index)).save(tmp_path / f"card/{index:02}.png")
    words = ["predict", str(STORED_RUN), str(tmp_path / "card"), "--crops", "--out"]
    return lambda out: [*words, str(tmp_path / out)]


def run_one(words, rank, port, calls, killed_at):
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    os.environ.update(job, RANK=str(rank), LOCAL_RANK=str(rank))
    detector = BrightSpots()
    detector.before_call[killed_at] = lambda: os.kill(os.getpid(), signal.SIGKILL)
    with mock.patch("spdl_d2.api.predict.Predictor", return_value=detector), mock.patch(*ROUND):
        main(words)
    calls[rank] = detector.calls


def run_two(words, killed=None, at_call=0):
    """Each process's exit code, and how many images each detected."""
    context, port = multiprocessing.get_context("forkserver"), _find_free_port()
    context.set_forkserver_preload([__name__, "spdl_d2.api.predict"])
    calls = context.Array("i", 2)
    arguments = [(words, rank, port, calls, at_call * (rank == killed)) for rank in range(2)]
    processes = [context.Process(target=run_one, args=x, daemon=True) for x in arguments]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes], list(calls)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in [*files_in(folder), ".spdl-export"]}


def test_two_processes_share_the_work_and_write_what_one_does(command, tmp_path):
    assert run_two(command("two")) == ([0, 0], [11 + 10 + 6, 10 + 10 + 5])
    main(command("one"))
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


@pytest.mark.parametrize(("killed", "at_call"), [(0, 9), (1, 18)], ids=["in images", "in a video"])
def test_the_job_continues_after_one_was_killed(command, tmp_path, killed, at_call):
    codes, _ = run_two(command("two"), killed, at_call)
    assert (codes[killed], codes[1 - killed]) == (-signal.SIGKILL, 1)
    codes, calls = run_two(command("two"))
    assert codes == [0, 0] and sum(calls) < 52 - at_call // 2
    main(command("one"))
    assert contents(tmp_path / "two") == contents(tmp_path / "one")
