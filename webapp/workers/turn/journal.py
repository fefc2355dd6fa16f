"""The loop's journal and inbox, on the database."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db import Error, IntegrityError, connection
from django.db.models import QuerySet
from django.utils.functional import cached_property

from agent_worker.events import Approval, Event, Live
from agent_worker.history.items import Item
from agent_worker.history.window import Window
from agent_worker.journal import NO_CALLS, Incoming, Starting, Step
from agent_worker.lib.stop import Stop
from agent_worker.rules import Rules
from webapp.environments.models import environment_of
from webapp.lib import disk
from webapp.lib.db.connections import atomic_then_release, release_connection
from webapp.lib.db.prepared import first, prepared, rows_where
from webapp.lib.db.writes import insert
from webapp.threads import models, record
from webapp.threads.live import announce
from webapp.threads.windows import load_window
from webapp.workers.turn.lease import Lease, LeaseLost
from webapp.workers.turn.spending import Spend
from webapp.workers.turn.writes import StepRow, Write

REPEAT_SECONDS = 0.5
RECENT_EVENTS = 300


class DatabaseJournal:
    def __init__(self, lease: Lease, stop: Stop) -> None:
        self._lease = lease
        self._stop = stop
        self._thread = lease.thread
        self._key = lease.thread.key
        self._last_event = lease.thread.last_event
        self._live: Sequence[Live] = ()
        self._shown_at = 0.0
        self._showing = threading.RLock()
        self._cause = ""
        """Why the next request will not extend the last."""
        self._rules: tuple[bytes, Rules] | None = None
        """The sealed rules that were last opened, and the result."""
        self.calls_started = 0
        self.spend = Spend()
        """What this claim's steps have cost."""

    def last_window(self) -> Window | None:
        if (row := first(_last_window(self._thread.pk))) is None:
            return None
        window = load_window(self._thread, row)
        if last := _last_measure(self._thread.pk, row.number):
            window.measured(*last[0])
        else:
            self._cause = row.cause
        return window

    def unread(self) -> list[Incoming]:
        if not self._lease.state.has_messages:
            return []
        rows = rows_where(models.InboxMessage, thread=self._thread)
        release_connection()
        read_file = self._thread.read_file
        return [
            Incoming(r.pk, self._key.text(r.sealed_text), [*map(read_file, r.images)], r.compact)
            for r in rows
        ]

    def rules(self) -> Rules:
        sealed = bytes(self._lease.state.sealed_rules)
        if self._rules is None or self._rules[0] != sealed:
            rules = Rules.model_validate_json(self._key.open(sealed))
            self._rules = (sealed, rules.model_copy(update={"given_hosts": self._given_hosts}))
        return self._rules[1]

    @cached_property
    def _given_hosts(self) -> tuple[str, ...]:
        """Returns the hosts that the repository's environment lets the agent reach."""
        if self._thread.is_isolated:
            return ()
        hosts = environment_of(self._thread.repository).hosts_for_agent()
        release_connection()
        return hosts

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
        setup, sealed = self._key.seal(window.config.dump()), self._sealed(window.items)
        row = models.Window(
            thread=self._thread, number=window.number, cause=cause, sealed_setup=setup
        )
        tokens = window.tokens if window.items else 0
        with atomic_then_release():
            self._lease.append(
                Write(self._sealed_events(events), window.number, 0, sealed, context_tokens=tokens)
            )
            insert(row)
        self._announce(events)
        self._cause = cause

    def add_input(self, window: Window, items: Sequence[Item], read: Sequence[Incoming]) -> None:
        write = self._adding(window, items, [])
        with atomic_then_release():
            self._lease.append(write)
            if read:
                self._take_from_inbox({message.id for message in read})
        self._announce([])

    def _take_from_inbox(self, ids: set[int]) -> None:
        inbox = rows_where(models.InboxMessage, thread=self._thread.pk)
        taken = [row for row in inbox if row.pk in ids]
        if authors := [row.author_id for row in taken if row.author_id and not row.compact]:
            self._lease.charge(authors[-1])
        for row in taken:
            row.delete()

    def add_step(
        self,
        window: Window,
        step: Step,
        items: Sequence[Item],
        events: Sequence[Event],
        starting: Starting = NO_CALLS,
    ) -> bool:
        model, usage = self._thread.model, step.usage
        spent: dict[str, Any] = {name: count or 0 for name, count in usage.model_dump().items()}
        spent.setdefault("cache_write_tokens", 0)
        spent["cost"] = round(model.cost(**spent), 8)
        kept_tokens = 0 if step.cut_short else usage.output_tokens
        context = None if step.purpose else usage.input_tokens + kept_tokens
        row = StepRow(
            turn_id=self._lease.turn.pk,
            payer_id=self._lease.turn.payer_id,
            model_id=model.pk,
            length=step.length,
            request_file=self._thread.write_file(step.request) if step.purpose else "",
            cause=step.purpose or self._cause,
            seconds=step.seconds,
            cut_short=step.cut_short,
            **spent,
        )
        write = self._adding(window, items, events)._replace(step=row, context_tokens=context)
        are_started = bool(starting) and self._store_and_start(write, starting)
        if not are_started:
            self._store(write)
        self.spend = self.spend.plus(Spend._make(spent[name] for name in Spend._fields))
        self._cause = self._cause if step.purpose else ""
        return are_started

    def _store_and_start(self, write: Write, starting: Starting) -> bool:
        """Stores a reply with its first calls started, or nothing if they may not be run now."""
        if self._rules is None or self._stop.is_due_between_steps or not disk.has_room():
            return False
        events = [*write.events, *self._sealed_events(list(starting.values()))]
        try:
            self._store(
                write._replace(events=events, started=list(starting), if_rules=self._rules[0])
            )
        except LeaseLost:  # Or the rules have changed, which the next write tells apart.
            return False
        self.calls_started += len(starting)
        return True

    def start_calls(self, window: Window, started: Starting) -> None:
        """Marks calls as started. A stop or a full disk leaves them for the next claim."""
        self._stop.check_between_steps()
        disk.require_room()
        events = self._sealed_events(list(started.values()))
        self._store(Write(events, window.number, started=list(started)))
        self.calls_started += len(started)

    def finish_call(self, window: Window, output: Item, event: Event) -> None:
        """Stores a call's output, waiting out any outage, since a call cannot be run again."""
        write = self._adding(window, [output], [event])
        try:
            self._store(write)
        except Error as error:
            if not disk.is_transient(error):
                raise
            disk.spend_reserve_if_full()
            # If the first commit only lost its answer, the item's position is taken.
            with suppress(IntegrityError):
                disk.retry_until_stored(lambda: self._store(write))

    def add_events(self, events: Sequence[Event]) -> None:
        self._store(Write(self._sealed_events(events)))

    def add_aside(self, event: Event) -> None:
        """Stores an event from a short-lived Python thread, and leaves the live text as it is."""
        try:
            with suppress(LeaseLost), self._lease.writing() as thread:
                record.add_events(thread, [event])
        finally:
            connection.close()

    def show(self, live: Sequence[Live]) -> None:
        with self._showing:
            self._live, self._shown_at = live, time.monotonic()
            announce.show_live(self._thread, self._last_event, live)

    def repeat_live(self) -> None:
        """Sends the live text again, for a page that was opened since it last changed."""
        with self._showing:
            if self._live and time.monotonic() - self._shown_at > REPEAT_SECONDS:
                self.show(self._live)

    def _adding(self, window: Window, items: Sequence[Item], events: Sequence[Event]) -> Write:
        sealed = self._sealed(items)
        return Write(self._sealed_events(events), window.number, len(window.items), sealed)

    def _store(self, write: Write) -> None:
        self._lease.append(write)
        self._announce(write.events)

    def _announce(self, events: Sequence[object]) -> None:
        """Tells pages of a write. Its events take the place of the live text."""
        announce.step_stored(self._thread)
        if events:
            with self._showing:
                self._live, self._last_event = (), self._lease.state.last_event

    def _sealed_events(self, events: Sequence[Event]) -> list[bytes]:
        return [self._key.seal(event.model_dump_json()) for event in events]

    def _sealed(self, new: Sequence[Item]) -> list[tuple[str, bytes]]:
        return [(item.tag, self._key.seal(item.raw)) for item in new]


@prepared
def _last_window(thread: UUID) -> QuerySet[models.Window]:
    return models.Window.objects.filter(thread=thread).order_by("-number")[:1]


@prepared
def _last_measure(thread: UUID, window: int) -> QuerySet[models.Step, tuple[int, int]]:
    """Selects the window's length and tokens at its last step."""
    steps = models.Step.objects.filter(turn__thread=thread, window=window, request_file="")
    return steps.order_by("-pk").values_list("length", "input_tokens")[:1]
