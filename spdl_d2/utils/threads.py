"""Work on many items with all cores and a progress bar. This loads no torch."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def _is_main_process() -> bool:
    comm = sys.modules.get("detectron2.utils.comm")  # Without it, there is only one process.
    return comm is None or comm.is_main_process()


def progress(items: Iterable[Item] | None, label: str, total: int, initial: int = 0) -> tqdm:
    """A bar with the time left. Redirected to a file, it is redrawn rarely."""
    return tqdm(
        items,
        label,
        total,
        initial=initial,
        disable=not _is_main_process(),
        delay=1,
        mininterval=0.5 if os.isatty(2) else 30,
        maxinterval=30,
        dynamic_ncols=True,
    )


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def read_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = 0
) -> Iterator[Result]:
    """Results in order, computed only a little ahead of their use. 0 `threads` is one a core."""
    threads = threads or usable_cores()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, threads: int = 0
) -> Iterator[Result]:
    """`read_ahead` with a progress bar."""
    return read_ahead(function, progress(items, label, len(items)), threads)
