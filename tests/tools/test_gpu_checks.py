import os
import subprocess

from spdl_d2.config_files import load_config
from tests.helpers import ROOT, python, write


def test_a_failed_check_stops_no_other_and_the_default_recipe_is_trained(tmp_path):
    stand_in = write(
        tmp_path / "python", f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n[ "$1" != -m ]'
    )
    stand_in.chmod(0o755)
    command, variables = [ROOT / "tools/gpu_checks.sh", tmp_path], {"PYTHON": str(stand_in)}
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stdout.count("FAILED") == 2 and result.stdout.count("passed") == 7
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    trained = [load_config(x[2], x[3:]).MODEL for x in calls if x[1] == "--config-file"]
    assert {model.DEVICE for model in trained} == {"cuda"}
    assert trained[1].META_ARCHITECTURE == load_config("default").MODEL.META_ARCHITECTURE


def test_the_recipes_are_checked_without_any_test_tool():
    without = "import sys; sys.modules.update(pytest=None, hypothesis=None)"
    result = python("-c", f"{without}; import tests.engine.on_device")
    assert result.returncode == 0, result.stderr
