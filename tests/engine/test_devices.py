"""The accelerator's code path, on a simulated device that refuses mixed devices as CUDA does."""

import threading
import time
import weakref
from unittest import mock

import pytest
import torch

from spdl_d2 import SpdlError
from spdl_d2.engine import launch
from spdl_d2.modeling import attention
from spdl_d2.utils import passes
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

    doubled = map_batches(double, [1, 2, 3], lambda x: x % 2, "", torch.device("mps"))
    assert list(doubled) == [2, 4, 6]
    assert seen == [([1, 3], threading.current_thread()), ([2], threading.current_thread())]


def test_many_cores_put_no_more_batches_on_a_gpu_and_touch_no_other_gpu(monkeypatch):
    def threads_of(batch):
        time.sleep(0.01)
        return [threading.get_ident()] * len(batch)

    monkeypatch.setattr(passes, "usable_cores", lambda: 128)
    with mock.patch("torch.cuda.set_device") as set_device:
        threads = map_batches(threads_of, range(640), bool, "", torch.device("cuda:3"))
    assert 1 < len(set(threads)) <= 8
    assert {call.args for call in set_device.call_args_list} == {(3,)}


def test_a_rank_chooses_its_gpu_before_it_uses_any(monkeypatch):
    """Where torch has no CUDA, any tensor made on it would raise."""
    for key, value in {"LOCAL_RANK": 1, "RANK": 1, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(key, str(value))
    calls = mock.Mock()
    monkeypatch.setattr(launch, "dist", mock.Mock())
    monkeypatch.setattr(launch, "leave_job", calls.leave_job)
    monkeypatch.setattr(torch.cuda, "set_device", calls.set_device)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    launch.launch(calls.main, cuda=True)
    assert calls.mock_calls == [mock.call.set_device(1), mock.call.main(), mock.call.leave_job()]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(SpdlError, match="2 processes needs a GPU, but this machine has 1"):
        launch.launch(calls.main, cuda=True)


def test_no_process_group_outlives_the_job():
    dist = torch.distributed
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    groups = passes._patient_group(dist.group.WORLD), passes.comm._get_global_gloo_group()
    alive = weakref.WeakSet(groups)
    del groups
    passes.leave_job()
    assert not alive


def test_attention_in_parts_is_the_same_and_keeps_its_matrix_small(monkeypatch):
    query, key, value = torch.randn(3, 2, 3, 50, 4)
    mask = torch.arange(50) < torch.tensor([50, 30]).view(2, 1, 1, 1)
    whole = attention.attend(query, key, value, mask, scale=1.0)
    monkeypatch.setattr(attention, "_DEVICES_WITH_WHOLE_MATRIX", ["cpu"])
    monkeypatch.setattr(attention, "_MOST_ELEMENTS", 2 * 3 * 50 * 7)
    spy = mock.Mock(wraps=attention.F.scaled_dot_product_attention)
    monkeypatch.setattr(attention.F, "scaled_dot_product_attention", spy)
    torch.testing.assert_close(attention.attend(query, key, value, mask, scale=1.0), whole)
    assert max(call.args[0].shape[2] for call in spy.call_args_list) == 7


@pytest.mark.parametrize(("asked", "expected"), [("1", [mock.call(4)]), ("3", [])])
def test_the_processes_of_torchrun_share_all_cores(monkeypatch, asked, expected):
    variables = {"LOCAL_RANK": 1, "RANK": 1, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    for name, value in (variables | {"OMP_NUM_THREADS": asked}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(launch, "usable_cores", lambda: 8)
    monkeypatch.setattr(launch, "_run_rank", mock.Mock())
    monkeypatch.setattr(torch, "set_num_threads", threads := mock.Mock())
    launch.launch(mock.Mock(), cuda=False)
    assert threads.mock_calls == expected
