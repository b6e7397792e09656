import pytest

from tests.helpers import python


@pytest.mark.parametrize("arguments", ["--help", "--version", "train --help", "check {toy}"])
def test_help_and_check_load_no_torch(toy, arguments):
    result = python("-X", "importtime", "-m", "spdl_d2", *arguments.format(toy=toy).split())
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "argparse" in imported
    assert not imported & {"torch", "detectron2", "scipy", "numba"}
