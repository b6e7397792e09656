"""Passes over many images: a progress bar, threads, and "my shard, then gather"."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from detectron2.utils import comm

from ..errors import SpdlError
from .threads import map_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_network(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, device: torch.device
) -> list[Result]:
    """`function` runs a network on one image, without gradients.

    Each core takes whole images. That is faster than all cores sharing each operation, since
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
