"""Passes over many pictures: a progress bar, threads, and "my shard, then gather"."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch
from detectron2.utils import comm
from tqdm import tqdm

from .errors import SpdlError

Item = TypeVar("Item")
Result = TypeVar("Result")


def progress(items: Iterable[Item] | None, label: str, total: int, initial: int = 0) -> tqdm:
    """A bar with the time left. Redirected to a file, it is redrawn rarely."""
    return tqdm(
        items,
        label,
        total,
        initial=initial,
        disable=not comm.is_main_process(),
        delay=1,
        mininterval=0.5 if os.isatty(2) else 30,
        maxinterval=30,
        dynamic_ncols=True,
    )


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, threads: int = 0
) -> Iterator[Result]:
    """Results in order, computed on all cores and only a little ahead of their use."""
    threads = threads or usable_cores()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in progress(items, label, len(items)):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_network(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, device: torch.device
) -> list[Result]:
    """`function` runs a network on one picture, without gradients.

    Each core takes whole pictures. That is faster than all cores sharing each operation, since
    much of the work is in small ones.
    """
    cores, settled = torch.get_num_threads(), threading.local()

    def alone(item: Item) -> Result:
        if not vars(settled):  # The setting is each thread's own.
            torch.set_num_threads(1)
            settled.done = True
        with torch.no_grad():
            return function(item)

    try:
        return list(
            map_threads(alone, items, label, cores if device.type == "cpu" else min(cores, 4))
        )
    finally:
        torch.set_num_threads(cores)


def my_shard(items: Sequence[Item]) -> Sequence[Item]:
    return items[comm.get_rank() :: comm.get_world_size()]


def gather_shards(mine: list[Result]) -> list[Result]:
    """Undo `my_shard` on the results: every rank gets them all, in the items' order."""
    shards = comm.all_gather(mine)
    total = sum(map(len, shards))
    return [shards[index % len(shards)][index // len(shards)] for index in range(total)]


def on_main_rank(function: Callable[[], Result]) -> Result:
    """Run `function` on one rank and give its result, or its complaint, to all."""
    try:
        outcome = function() if comm.is_main_process() else None
    except SpdlError as error:
        comm.all_gather(SpdlError(str(error)))
        raise
    shared = comm.all_gather(outcome)[0]
    if isinstance(shared, SpdlError):
        raise shared
    return shared
