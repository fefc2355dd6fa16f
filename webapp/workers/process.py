"""The turns that this process is working on, and how it hands them over."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID, uuid4

from django.conf import settings

from agent_worker.lib.stop import Reason, Stop

WORKER_ID = uuid4().hex
"""Names this process as the owner of kept sandboxes."""


class Claims:
    def __init__(self) -> None:
        self.closing = threading.Event()
        self._stops: set[Stop] = set()
        self._changed = threading.Condition()
        self._woken: set[UUID] = set()
        self.running: list[UUID] = []
        """The thread in each taken slot. `count` also has wake-ups that may find nothing to do."""

    @contextmanager
    def tracking(self) -> Iterator[Stop]:
        stop = Stop()
        with self._changed:
            self._stops.add(stop)
        try:
            yield stop
        finally:
            with self._changed:
                self._stops.remove(stop)
                self._changed.notify_all()

    @contextmanager
    def taking_slot(self, thread_id: UUID) -> Iterator[None]:
        self.running.append(thread_id)
        try:
            yield
        finally:
            self.running.remove(thread_id)

    @contextmanager
    def answering(self, woken: UUID) -> Iterator[bool]:
        """Yields False if this process is already trying to claim a turn for the same wake-up.

        The sweeper repeats wake-ups, and on a busy database each would queue up only to lose.
        """
        with self._changed:
            is_first = woken not in self._woken
            self._woken.add(woken)
        try:
            yield is_first
        finally:
            if is_first:
                self._woken.remove(woken)

    def hand_over(self, *, at_once: bool) -> None:
        """Takes no more turns, and has the running ones checkpoint and go back to the queue."""
        with self._changed:
            self.closing.set()
            for stop in self._stops:
                if at_once:
                    stop.request(Reason.HANDOVER)
                else:
                    stop.hand_over_after_step()

    def drain(self) -> None:
        """Hands over, but gives the commands that are running the grace period to finish."""
        self.hand_over(at_once=False)
        limit = threading.Timer(
            settings.CONFIG.grace_seconds, self.hand_over, (), {"at_once": True}
        )
        limit.daemon = True
        limit.start()

    @property
    def count(self) -> int:
        return len(self._stops)

    @property
    def poll_factor(self) -> int:
        """Says how many times longer a poll may wait, as hundreds of turns need the cores."""
        return 1 + len(self.running) // 100

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._stops)


claims = Claims()
