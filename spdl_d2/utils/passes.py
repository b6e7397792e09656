"""Passes of a network over many images: on all cores, and "my shard, then gather"."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from detectron2.utils import comm

from ..errors import SpdlError
from .memory import release_freed_memory
from .spool import Spool
from .threads import progress, read_ahead, usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Ranks wait for hours while one trains the classification net. A dead rank is noticed sooner,
# by its closed connections.
RANK_TIMEOUT = timedelta(hours=24)
_ACCELERATOR_BATCH = 8
_GPU_THREADS = 8  # At most. Each holds its own batch on the GPU, however many cores there are.
_GATHERED_AT_A_TIME = 1024  # Results of each rank.


def stream_network(
    function: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> Iterator[Result]:
    """Results in order, of a `function` that decodes an item and runs a network on it.

    Each core takes whole items, without gradients. On a CPU that is faster than all cores sharing
    each operation. With a GPU, a few threads keep the device busy while images are decoded. Apple's
    MPS aborts if several threads use it, so there the items go one by one on the caller's thread.
    """
    if device.type not in ("cpu", "cuda"):
        yield from map(torch.no_grad()(function), items)
        return
    torch_threads, this_thread = torch.get_num_threads(), threading.local()
    threads, gpu = torch_threads, None
    if device.type == "cuda":
        threads = min(usable_cores(), _GPU_THREADS)
        gpu = torch.cuda.current_device() if device.index is None else device.index

    def on_one_core(item: Item) -> Result:
        if not hasattr(this_thread, "ready"):  # Both settings are each thread's own.
            torch.set_num_threads(1)
            if gpu is not None:
                torch.cuda.set_device(gpu)
            this_thread.ready = True
        with torch.no_grad():
            return function(item)

    try:
        for step, result in enumerate(read_ahead(on_one_core, items, threads)):
            release_freed_memory(step)
            yield result
    finally:
        torch.set_num_threads(torch_threads)


def map_network(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, device: torch.device
) -> Sequence[Result]:
    """All of `stream_network`'s results, on disk, with a progress bar."""
    return Spool(progress(stream_network(function, items, device), label, len(items)))


def map_batches(
    function: Callable[[list[Item]], Sequence[Result]],
    items: Sequence[Item],
    shape_of: Callable[[Item], Hashable],
    label: str,
    device: torch.device,
) -> Sequence[Result]:
    """`map_network` for a `function` that takes a batch of items that all have one shape.

    On a CPU a batch is one item. That is as fast there, and keeps every result independent of
    its neighbours, so that a resumed run repeats it exactly.
    """
    size = 1 if device.type == "cpu" else _ACCELERATOR_BATCH
    by_shape = defaultdict(list)
    for index, item in enumerate(items):
        by_shape[shape_of(item)].append(index)
    batches = [
        x[start : start + size] for x in by_shape.values() for start in range(0, len(x), size)
    ]
    outputs = stream_network(lambda batch: function([items[i] for i in batch]), batches, device)

    def placed() -> Iterator[tuple[int, Result]]:
        with progress(None, label, len(items)) as bar:
            for batch, output in zip(batches, outputs, strict=True):
                yield from zip(batch, output, strict=True)
                bar.update(len(batch))

    return Spool.in_order(placed())


def my_shard(items: Sequence[Item]) -> Sequence[Item]:
    return items[comm.get_rank() :: comm.get_world_size()]


@cache
def _patient_group(world: Any) -> Any:
    """A gloo group for the job `world`. Detectron2's own would give up after 30 minutes."""
    return dist.new_group(backend="gloo", timeout=RANK_TIMEOUT)


def leave_job() -> None:
    """End this rank's process groups. A cached one's threads could abort Python as it exits."""
    _patient_group.cache_clear()
    comm._get_global_gloo_group.cache_clear()
    dist.destroy_process_group()


def all_gather(value: Result) -> list[Result]:
    """Every rank's `value`, however long a rank takes to bring it."""
    if comm.get_world_size() == 1:
        return [value]
    return comm.all_gather(value, _patient_group(dist.group.WORLD))


def gather_shards(mine: Sequence[Result]) -> Sequence[Result]:
    """Undo `my_shard` on the results: every rank gets them all, in the items' order."""
    if (ranks := comm.get_world_size()) == 1:
        return mine
    gathered: Spool[Result] = Spool()
    remaining = iter(mine)
    while any(shards := all_gather(list(islice(remaining, _GATHERED_AT_A_TIME)))):
        total = sum(map(len, shards))
        gathered.extend(shards[index % ranks][index // ranks] for index in range(total))
    return gathered


def on_main_rank(function: Callable[[], Result]) -> Result:
    """Run `function` on one rank and give its result, or its complaint, to all."""
    try:
        outcome = function() if comm.is_main_process() else None
    except SpdlError as error:
        all_gather(SpdlError(str(error)))
        raise
    shared: Any = all_gather(outcome)[0]
    if isinstance(shared, SpdlError):
        raise shared
    return shared
