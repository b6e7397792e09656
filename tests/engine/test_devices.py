"""The accelerator's code path, on a simulated device that refuses mixed devices as CUDA does."""

import threading

import pytest
import torch

from spdl_d2.utils.passes import map_batches
from tests.helpers import python


@pytest.mark.skipif(
    not torch.__version__.startswith("2.10."), reason="the simulated device knows torch 2.10 only"
)
def test_every_method_and_recipe_runs_on_a_simulated_device(tmp_path):
    command = "-m", "tests.engine.on_device", "sim", tmp_path
    result = python(*command, timeout=900, SPDL_CACHE=tmp_path / "cache")
    assert result.returncode == 0, result.stderr


def test_apples_device_gets_batches_of_one_shape_on_the_callers_thread():
    seen = []

    def double(batch):
        seen.append((batch, threading.current_thread()))
        return [2 * item for item in batch]

    assert map_batches(double, [1, 2, 3], lambda x: x % 2, "", torch.device("mps")) == [2, 4, 6]
    assert seen == [([1, 3], threading.current_thread()), ([2], threading.current_thread())]
