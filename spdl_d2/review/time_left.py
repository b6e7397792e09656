"""How long some work will still take, from its speed so far."""

import time
from collections.abc import Callable

_LEAST_SHARE = 0.05  # A shorter stretch of work says too little of its speed.


class TimeLeft:
    """Tell it of every step with `report`. `clock` gives the time in seconds."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._first: tuple[float, float] | None = None  # Its time, and the share done then.
        self._last = self._longest_pause = 0.0
        self._ends: float | None = None

    def report(self, share: float) -> None:
        """`share` of the work is done, from 0 to 1."""
        now = self._clock()
        if not self._first:  # What precedes the first step is preparation, or an earlier attempt.
            self._first, self._last = ((now, share) if share else None), now
            return
        # One long pause, as when kernels are compiled, does not come again.
        self._longest_pause, self._last = max(self._longest_pause, now - self._last), now
        seconds, done = now - self._first[0] - self._longest_pause, share - self._first[1]
        if done >= _LEAST_SHARE:
            self._ends = now + (1 - share) * seconds / done

    def seconds(self) -> float | None:
        """None until it can tell, and once the work has outlasted the estimate."""
        now = self._clock()
        return self._ends - now if self._ends and self._ends > now else None
