"""The journal around a call, which is the one thing in a turn that cannot be done again."""

from contextlib import suppress
from functools import partial

from django.db import Error, IntegrityError

from agent_worker.events import CallStarted, Event
from agent_worker.history import Window
from agent_worker.items import Item
from agent_worker.stop import Stop
from webapp import disk
from webapp.database import is_outage, patiently, release_connection
from webapp.workers.journal import DatabaseJournal
from webapp.workers.lease import Lease


class CarefulJournal(DatabaseJournal):
    def __init__(self, lease: Lease, stop: Stop) -> None:
        super().__init__(lease)
        self._claim_stop = stop

    def start_calls(self, window: Window, started: dict[int, CallStarted]) -> None:
        """A call that could not end well here stays unstarted, for the next claim."""
        self._claim_stop.check_between_steps()
        disk.require_room()
        super().start_calls(window, started)

    def finish_call(self, window: Window, output: Item, event: Event) -> None:
        write = partial(super().finish_call, window, output, event)
        try:
            write()
        except Error as error:
            if not (is_outage(error) or disk.as_full_disk(error)):
                raise
            disk.spend_reserve_if_full()
            release_connection()
            # If the first commit only lost its answer, the item's position is taken.
            with suppress(IntegrityError):
                patiently(write)
