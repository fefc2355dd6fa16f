"""Limits how many turns of a process start, or take their snapshots, at once.

Each is a burst of queries and processes. Too many of them keep the cores from the running turns,
whose live text then lags by seconds.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from agent_worker.sandbox.limits import LOW_CPU_WEIGHT

MAX_STRETCH = 10


class Pacer:
    def __init__(self, at_once: int, seconds: float) -> None:
        """Lets `at_once` pieces of work run together.

        Work that outlasts the `seconds`, such as a long setup, holds up no other.
        """
        self._at_once, self._seconds = at_once, seconds
        self._line = threading.Lock()
        """Held by the first who waits, so that a free place wakes only one."""
        self._changed = threading.Condition()
        self._until: dict[int, float] = {}
        """When each place is given up at the latest, by the Python thread that has it."""

    @property
    def has_line(self) -> bool:
        return self._line.locked()

    @property
    def is_full(self) -> bool:
        with self._changed:
            return self._seconds_to_wait() > 0

    @contextmanager
    def place(self) -> Iterator[None]:
        """Waits for a place, and holds it until `finish`, the block's end or the time limit."""
        if threading.get_ident() in self._until:
            yield
            return
        with self._line, self._changed:
            while (seconds := self._seconds_to_wait()) > 0:
                self._changed.wait(seconds)
            self._until[threading.get_ident()] = time.monotonic() + self._seconds * _stretch()
        try:
            yield
        finally:
            self.finish()

    def finish(self) -> None:
        """Frees the calling thread's place, if it has one."""
        with self._changed:
            if self._until.pop(threading.get_ident(), None):
                self._changed.notify()

    def _seconds_to_wait(self) -> float:
        latest = sorted(self._until.values())[-self._at_once :]
        return latest[0] - time.monotonic() if len(latest) == self._at_once else 0


def _stretch() -> float:
    """Returns how much longer work takes under the host's load. Letting more in would not help."""
    return min(max(os.getloadavg()[0] / (os.cpu_count() or 1), 1), MAX_STRETCH)


# A team's host runs a worker for each core, whereas an embedded server has all of them to itself.
# A sandbox with a low weight is slow to start, so a second start fills the wait.
_IN_TEAM = 2 if settings.CONFIG.limits().cpu_weight == LOW_CPU_WEIGHT else 1
starts = Pacer(_IN_TEAM if settings.CONFIG.redis_url else 3, seconds=0.5)
"""A turn has a place from its claim until it is running."""
takeovers = Pacer(8, seconds=1)
"""The same for a lost worker's turns, which have waited already, and so skip the line."""
snapshots = Pacer(1, seconds=0.5)
