"""Starting a command: its processes, and how it ends when something is wrong."""

import ctypes
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from detectron2.engine.launch import _find_free_port
from detectron2.utils.file_io import PathManager
from PIL import Image

from ..data.pictures import MAX_PIXELS
from ..errors import SpdlError
from ..passes import usable_cores

# Ranks wait for hours while one trains the classification net. A dead rank is noticed sooner,
# by its closed connections.
_PATIENCE = timedelta(hours=24)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _tune_process() -> None:
    """Process-wide settings, which are a command's to make and never an import's."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show every class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback of its own.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # glibc hands freed tensors back to the kernel, and then faults every page in again.
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


@contextmanager
def as_command() -> Iterator[None]:
    """Turn what a user can fix into a message and an exit status, without a traceback."""
    _tune_process()
    try:
        yield
    except (SpdlError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nStopped. Run the same command again to continue.", file=sys.stderr)
        sys.exit(130)
    except (mp.ProcessExitedException, RuntimeError) as error:
        lost_peer = dist.is_initialized() and "gloo" in str(error)
        if not (lost_peer or isinstance(error, mp.ProcessExitedException)):
            raise
        sys.exit("Error: one of the job's processes ended. The same command again continues it.")


def _run_rank(
    local_rank: int, main: Callable[[], Any], first_rank: int, size: int, url: str, cuda: bool
) -> None:
    with as_command():
        if cuda:
            torch.cuda.set_device(local_rank)
        backend, rank = "nccl" if cuda else "gloo", first_rank + local_rank
        dist.init_process_group(backend, url, _PATIENCE, world_size=size, rank=rank)
        main()
        dist.destroy_process_group()


def launch(
    main: Callable[[], Any],
    *,
    cuda: bool,
    processes: int = 1,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> None:
    """Detectron2's `launch`, which in 0.6 insists on CUDA, for CPUs and `torchrun` as well."""
    if cuda and processes > torch.cuda.device_count():
        raise SpdlError(f"--num-gpus is {processes}; this machine has {torch.cuda.device_count()}.")
    if "LOCAL_RANK" in os.environ:
        local, rank, size = (int(os.environ[key]) for key in ("LOCAL_RANK", "RANK", "WORLD_SIZE"))
        _run_rank(local, main, rank - local, size, "env://", cuda)
    elif processes * machines > 1:
        if url == "auto":
            if machines > 1:
                raise SpdlError("Several machines need --dist-url tcp://FIRST_MACHINE:PORT.")
            url = f"tcp://127.0.0.1:{_find_free_port()}"
        os.environ.setdefault("OMP_NUM_THREADS", str(max(usable_cores() // processes, 1)))
        mp.spawn(
            _run_rank, (main, machine_rank * processes, processes * machines, url, cuda), processes
        )
    else:
        main()
