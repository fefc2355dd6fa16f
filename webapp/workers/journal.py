"""The loop's journal and inbox, on the database."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from django.db import connection

from agent_worker import items
from agent_worker.events import Approval, CallStarted, Event, Live
from agent_worker.history import Setup, Window
from agent_worker.items import Item
from agent_worker.journal import Incoming, Step
from agent_worker.rules import Rules
from webapp.database import release_connection
from webapp.threads import announce, models, record
from webapp.workers.lease import Lease, LeaseLost

REPEAT_SECONDS = 0.5
RECENT_EVENTS = 300


class DatabaseJournal:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._thread = lease.thread
        self._key = lease.thread.key
        self._last_event = lease.thread.last_event
        self._live: Sequence[Live] = ()
        self._shown_at = 0.0
        self._showing = threading.RLock()
        self._cause = ""
        """Why the next request will not extend the last."""
        self.calls_started = 0
        self.given_hosts: tuple[str, ...] = ()

    def last_window(self) -> Window | None:
        row = self._thread.windows.order_by("number").last()
        if row is None:
            return None
        stored = list(self._thread.items.filter(window=row.number).order_by("position"))
        history = [items.load(self._key.open(item.sealed_json), item.tag) for item in stored]
        window = Window(row.number, Setup.load(self._key.open(row.sealed_setup)), history)
        window.started = {item.position for item in stored if item.started}
        steps = models.Step.objects.filter(turn__thread=self._thread, window=row.number)
        if last := steps.filter(request_file="").order_by("pk").last():
            window.measured(last.length, last.input_tokens)
        else:
            self._cause = row.cause
        return window

    def unread(self) -> list[Incoming]:
        rows = list(self._thread.inbox.order_by("pk"))
        release_connection()
        read_file = self._thread.read_file
        return [
            Incoming(r.pk, self._key.text(r.sealed_text), [*map(read_file, r.images)], r.compact)
            for r in rows
        ]

    def rules(self) -> Rules:
        return self._lease.latest.rules.model_copy(update={"given_hosts": self.given_hosts})

    def decided(self, key: str) -> Approval | None:
        row = self._thread.questions.filter(key=key, answered=True).order_by("pk").last()
        release_connection()
        return Approval.model_validate_json(self._key.open(row.sealed_body)) if row else None

    def recent_events(self) -> list[Event]:
        recent = record.read_events(self._thread, max(0, self._last_event - RECENT_EVENTS))
        release_connection()
        return [event for _, event in recent]

    def keep_image(self, data: bytes) -> str:
        return self._thread.write_file(data)

    def image(self, name: str) -> bytes:
        return self._thread.read_file(name)

    def open_window(self, window: Window, cause: str, events: Sequence[Event] = ()) -> None:
        with self._lease.writing() as thread:
            setup = self._key.seal(window.setup.dump())
            thread.windows.create(number=window.number, cause=cause, sealed_setup=setup)
            self._store(window, window.items, start=0)
            thread.context_tokens = window.tokens if window.items else 0
            self._add_events(thread, events, "context_tokens")
        self._cause = cause

    def add_input(self, window: Window, items: Sequence[Item], read: Sequence[Incoming]) -> None:
        with self._lease.writing() as thread:
            self._store(window, items)
            thread.inbox.filter(pk__in=[message.id for message in read]).delete()

    def add_step(
        self, window: Window, step: Step, items: Sequence[Item], events: Sequence[Event]
    ) -> None:
        model = self._thread.model
        spent = {name: count or 0 for name, count in step.usage.model_dump().items()}
        spent["cost"] = model.cost(**spent)
        request_file = self._thread.write_file(step.request) if step.purpose else ""
        with self._lease.writing() as thread:
            self._store(window, items)
            models.Step.objects.create(
                turn=self._lease.turn,
                model=model,
                window=window.number,
                length=step.length,
                request_file=request_file,
                cause=step.purpose or self._cause,
                seconds=step.seconds,
                **spent,
            )
            for name, amount in spent.items():
                setattr(thread, name, getattr(thread, name) + amount)
            if not step.purpose:
                thread.context_tokens = step.usage.input_tokens + step.usage.output_tokens
            self._add_events(thread, events, "context_tokens", *spent)
        self._cause = self._cause if step.purpose else ""

    def start_calls(self, window: Window, started: dict[int, CallStarted]) -> None:
        with self._lease.writing() as thread:
            thread.items.filter(window=window.number, position__in=started).update(started=True)
            thread.unsaved_calls += len(started)
            self._add_events(thread, list(started.values()), "unsaved_calls")
        self.calls_started += len(started)

    def finish_call(self, window: Window, output: Item, event: Event) -> None:
        with self._lease.writing() as thread:
            self._store(window, [output])
            self._add_events(thread, [event])

    def add_events(self, events: Sequence[Event]) -> None:
        with self._lease.writing() as thread:
            self._add_events(thread, events)

    def add_aside(self, event: Event) -> None:
        """From a short-lived thread, and leaving the live text as it is."""
        try:
            with suppress(LeaseLost), self._lease.writing() as thread:
                record.add_events(thread, [event])
        finally:
            connection.close()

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
                tag=item.tag,
                sealed_json=self._key.seal(item.raw),
            )
            for position, item in enumerate(new, len(window.items) if start is None else start)
        )
