"""Starting a command: its processes, and how it ends when something is wrong."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from detectron2.engine.launch import _find_free_port

from ..errors import SpdlError
from ..modeling.precision import missing_device
from ..utils.command import as_command
from ..utils.passes import RANK_TIMEOUT, leave_job
from ..utils.threads import usable_cores


@contextmanager
def _lost_peers_explained() -> Iterator[None]:
    try:
        yield
    except (mp.ProcessExitedException, RuntimeError) as error:
        lost_peer = dist.is_initialized() and "gloo" in str(error)
        if not (lost_peer or isinstance(error, mp.ProcessExitedException)):
            raise
        raise SpdlError(
            "one of the job's processes ended. The same command again continues it."
        ) from error


def _require_gpus(processes: int) -> None:
    """It only counts them. A tensor made before `set_device` would put every rank on GPU 0."""
    gpus = torch.cuda.device_count()
    if not gpus:
        raise missing_device("cuda")
    if processes > gpus:
        raise SpdlError(
            f"Each of the {processes} processes needs a GPU, but this machine has {gpus}. Lower "
            "--num-gpus, or torchrun's --nproc-per-node."
        )


def _run_rank(
    local_rank: int, main: Callable[[], Any], first_rank: int, size: int, url: str, cuda: bool
) -> None:
    with as_command(), _lost_peers_explained():
        if cuda:
            torch.cuda.set_device(local_rank)
        backend, rank = "nccl" if cuda else "gloo", first_rank + local_rank
        dist.init_process_group(backend, url, RANK_TIMEOUT, world_size=size, rank=rank)
        main()
        leave_job()


def launch(
    main: Callable[[], Any],
    *,
    cuda: bool,
    processes: int = 1,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> None:
    """Detectron2's `launch`, which in 0.6 insists on CUDA, for CPUs and `torchrun` as well.

    Args:
        main: what every rank runs.
        processes, machines: the ranks on each machine, and the number of machines.
        machine_rank, url: this machine's number, and where the first one listens.
    """
    if cuda:
        _require_gpus(int(os.environ.get("LOCAL_WORLD_SIZE", processes)))
    if "LOCAL_RANK" in os.environ:
        local, rank, size = (int(os.environ[key]) for key in ("LOCAL_RANK", "RANK", "WORLD_SIZE"))
        beside = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if beside > 1 and os.environ.get("OMP_NUM_THREADS") == "1":  # torchrun's own default.
            torch.set_num_threads(max(usable_cores() // beside, 1))
        _run_rank(local, main, rank - local, size, "env://", cuda)
    elif processes * machines > 1:
        if url == "auto":
            if machines > 1:
                raise SpdlError("Several machines need --dist-url tcp://FIRST_MACHINE:PORT.")
            url = f"tcp://127.0.0.1:{_find_free_port()}"
        os.environ.setdefault("OMP_NUM_THREADS", str(max(usable_cores() // processes, 1)))
        with _lost_peers_explained():
            mp.spawn(
                _run_rank,
                (main, machine_rank * processes, processes * machines, url, cuda),
                processes,
            )
    else:
        main()
