"""The loop's journal and inbox, on the database."""

import threading
import time
from collections.abc import Sequence

from agent_worker import items
from agent_worker.events import CallStarted, Event, Live
from agent_worker.history import Setup, Window
from agent_worker.items import Item
from agent_worker.journal import Incoming
from agent_worker.responses.stream import Reply, Usage
from webapp.database import release_connection
from webapp.threads import announce, models, record
from webapp.workers.lease import Lease

REPEAT_SECONDS = 0.5


class DatabaseJournal:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._thread = lease.thread
        self._key = lease.thread.key
        self._last_event = lease.thread.last_event
        self._live: Sequence[Live] = ()
        self._shown_at = 0.0
        self._showing = threading.RLock()
        self.calls_started = 0

    def last_window(self) -> Window | None:
        row = self._thread.windows.order_by("number").last()
        if row is None:
            return None
        stored = list(self._thread.items.filter(window=row.number).order_by("position"))
        return Window(
            row.number,
            Setup.load(self._key.open(row.sealed_setup)),
            [items.load(self._key.open(item.sealed_json)) for item in stored],
            [item.position for item in stored if item.started],
        )

    def unread(self) -> list[Incoming]:
        rows = list(self._thread.inbox.order_by("pk").values_list("pk", "sealed_text"))
        release_connection()
        return [Incoming(pk, self._key.text(text)) for pk, text in rows]

    def open_window(self, window: Window, cause: str) -> None:
        with self._lease.writing() as thread:
            setup = self._key.seal(window.setup.dump())
            thread.windows.create(number=window.number, cause=cause, sealed_setup=setup)
            self._store(window, window.items, start=0)

    def add_input(self, window: Window, items: Sequence[Item], read: Sequence[Incoming]) -> None:
        with self._lease.writing() as thread:
            self._store(window, items)
            thread.inbox.filter(pk__in=[message.id for message in read]).delete()

    def add_reply(self, window: Window, reply: Reply, events: Sequence[Event]) -> None:
        usage = reply.usage or Usage()
        tokens = {name: count or 0 for name, count in usage.model_dump().items()}
        with self._lease.writing() as thread:
            self._store(window, reply.items)
            models.Step.objects.create(
                turn=self._lease.turn,
                model_id=thread.model_id,
                window=window.number,
                length=len(window.items),
                seconds=reply.seconds,
                **tokens,
            )
            for name, count in tokens.items():
                setattr(thread, name, getattr(thread, name) + count)
            self._add_events(thread, events, *tokens)

    def start_call(self, window: Window, position: int, event: CallStarted) -> None:
        with self._lease.writing() as thread:
            thread.items.filter(window=window.number, position=position).update(started=True)
            thread.unsaved_calls += 1
            self._add_events(thread, [event], "unsaved_calls")
        self.calls_started += 1

    def finish_call(self, window: Window, output: Item, event: Event) -> None:
        with self._lease.writing() as thread:
            self._store(window, [output])
            self._add_events(thread, [event])

    def add_events(self, events: Sequence[Event]) -> None:
        with self._lease.writing() as thread:
            self._add_events(thread, events)

    def show(self, live: Sequence[Live]) -> None:
        with self._showing:
            self._live, self._shown_at = live, time.monotonic()
            announce.show_live(self._thread.pk, self._last_event, live)

    def repeat_live(self) -> None:
        """For a page that was opened since the text last changed."""
        with self._showing:
            if self._live and time.monotonic() - self._shown_at > REPEAT_SECONDS:
                self.show(self._live)

    def _add_events(self, thread: models.Thread, events: Sequence[Event], *changed: str) -> None:
        record.add_events(thread, events, *changed)
        if events:
            with self._showing:
                self._live, self._last_event = (), thread.last_event

    def _store(self, window: Window, new: Sequence[Item], start: int | None = None) -> None:
        models.Item.objects.bulk_create(
            models.Item(
                thread=self._thread,
                window=window.number,
                position=position,
                sealed_json=self._key.seal(item.raw),
            )
            for position, item in enumerate(new, len(window.items) if start is None else start)
        )
