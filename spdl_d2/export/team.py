"""The processes that share one detection pass. Only the first one touches the export's folder."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import torch

from ..utils.passes import gather_shards, on_main_rank, stream_network

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROUND = 16  # Each process does this many items between two meetings. A kill loses no more.


@dataclass(frozen=True)
class Team:
    """This process's `rank` among the `size` of torch's process group. By default it is alone."""

    rank: int = 0
    size: int = 1

    def on_first(self, function: Callable[[], Result]) -> Result:
        """Run `function` in the first process, and give its result to all."""
        return function() if self.size == 1 else on_main_rank(function)

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], device: torch.device
    ) -> Iterator[Result]:
        """`stream_network`, shared. All must give the same items, and all get every result."""
        mine = stream_network(function, islice(items, self.rank, None, self.size), device)
        if self.size == 1:
            yield from mine
            return
        while results := gather_shards(list(islice(mine, _ROUND))):
            yield from results
