"""The signal by which another thread ends a turn early."""

import threading
from concurrent.futures import Future, wait
from enum import Enum, auto
from typing import TypeVar

T = TypeVar("T")

# How long anything blocks before it looks at the signal again.
POLL_SECONDS = 0.1


class Reason(Enum):
    CANCELLED = auto()
    HANDOVER = auto()


class Stopped(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.name)
        self.reason = reason


class Stop:
    def __init__(self) -> None:
        self._reason = Reason.HANDOVER
        self._now = threading.Event()
        self._after_step = False

    def request(self, reason: Reason) -> None:
        if not self._now.is_set():
            self._reason = reason
            self._now.set()

    def hand_over_after_step(self) -> None:
        self._after_step = True

    @property
    def requested(self) -> bool:
        return self._now.is_set()

    def check(self) -> None:
        if self.requested:
            raise Stopped(self._reason)

    def check_between_steps(self) -> None:
        if self._after_step:
            self.request(Reason.HANDOVER)
        self.check()

    def sleep(self, seconds: float) -> None:
        self._now.wait(seconds)
        self.check()

    def wait_for(self, future: Future[T]) -> T:
        while not wait([future], POLL_SECONDS).done:
            self.check()
        return future.result()
