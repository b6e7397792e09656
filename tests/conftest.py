import os
from pathlib import Path

import pytest
from hypothesis import settings

from spdl_d2.cli.main import main
from spdl_d2.utils.command import as_command
from tests.helpers import TINY, write_toy_set

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["SPDL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with as_command():
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SPDL_TEST_DATA"):
        pytest.skip(
            "SPDL_TEST_DATA does not point at the real sample data (see docs/development.md)"
        )
    return Path(os.environ["SPDL_TEST_DATA"])


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A VOC folder of 12 small images, with tags.csv. Tests must not change it."""
    return write_toy_set(tmp_path_factory.mktemp("toy") / "VOC2007")


@pytest.fixture(scope="session")
def toy_run(toy, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "toy"
    main(["train", str(toy / "JPEGImages"), "--out", str(run), *TINY])
    return run


@pytest.fixture
def spdl(capsys):
    """Run the command in this process, and return what it printed."""

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run
