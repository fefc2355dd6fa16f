"""The signal by which another thread ends a turn early."""

import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any, TypeVar

T = TypeVar("T")

# How often code that cannot wait on the signal checks it.
POLL_SECONDS = 0.1


class Reason(Enum):
    CANCELLED = auto()
    HANDOVER = auto()


class Stopped(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.name)
        self.reason = reason


class Stop:
    def __init__(self, outer: "Stop | None" = None) -> None:
        self._outer = outer
        self._reason: Future[Reason] = Future()
        self._after_step = False

    @contextmanager
    def within(self, seconds: float) -> Iterator["Stop"]:
        """Yields a signal for a part of the work. It follows this one, and has a time limit."""
        inner = Stop(self)
        self._reason.add_done_callback(lambda reason: inner.request(reason.result()))
        timer = threading.Timer(seconds, inner.request, [Reason.CANCELLED])
        timer.start()
        try:
            yield inner
        finally:
            timer.cancel()

    def request(self, reason: Reason) -> None:
        with suppress(InvalidStateError):  # The first reason stands.
            self._reason.set_result(reason)

    def hand_over_after_step(self) -> None:
        self._after_step = True

    @property
    def requested(self) -> bool:
        return self._reason.done()

    @property
    def is_due_between_steps(self) -> bool:
        """Says whether `check_between_steps` would raise."""
        is_outer_due = self._outer is not None and self._outer.is_due_between_steps
        return is_outer_due or self._after_step or self.requested

    def check(self) -> None:
        if self.requested:
            raise Stopped(self._reason.result())

    def check_between_steps(self) -> None:
        if self._outer:
            self._outer.check_between_steps()
        if self._after_step:
            self.request(Reason.HANDOVER)
        self.check()

    def sleep(self, seconds: float) -> None:
        wait([self._reason], seconds)
        self.check()

    def is_done_within(self, future: Future[Any], seconds: float | None) -> bool:
        """Waits for a future, and says whether it is done. Raises Stopped at a stop."""
        if future in wait([future, self._reason], seconds, FIRST_COMPLETED).done:
            return True
        self.check()
        return False

    def wait_for(self, future: Future[T]) -> T:
        self.is_done_within(future, None)
        return future.result()
