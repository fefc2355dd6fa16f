"""Finds the turns that a dead worker or a lost wake-up would leave stuck."""

import time
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID
from weakref import WeakSet

from django.conf import settings
from django.db import connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import DateTimeField, F, Func, QuerySet, Subquery
from django.db.models.expressions import Combinable
from django.db.models.functions import Now

from agent_worker.events import SCRIPTS, CallFinished, CallStarted, Event, Notice
from webapp.lib.db.prepared import any_where, prepared
from webapp.threads import record, sandboxes
from webapp.threads.live import announce
from webapp.threads.models import ACTIVE, CLAIMED, KeptSandbox, Status, Thread
from webapp.threads.queue import HEAD, WAS_INTERRUPTED, interrupted, startable
from webapp.threads.record import newest_first
from webapp.workers.pacing import starts
from webapp.workers.process import claims
from webapp.workers.turn.lease import LEASE
from webapp.workers.turn.setbacks import count_setback
from webapp.workers.workspace.repair_journal import end_lost_repair

SWEEP_SECONDS = 0.5
WAKE_AGAIN_SECONDS = 4
# A dead worker's turn has used up most of the 30 seconds in which it is to go on.
WAKE_TAKEOVER_SECONDS = 0.9
SANDBOX_SECONDS = 2
AFTER_RESTART = timedelta(seconds=8)
_DATABASE_STARTED = Func(function="pg_postmaster_start_time", output_field=DateTimeField())
_known_connections: WeakSet[Any] = WeakSet()


def extend_leases_after_restart(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Gives leases that nobody could renew a little time after PostgreSQL has restarted.

    It runs on each new connection, and so before any worker or sweeper looks at a lease.
    """
    if connection.vendor == "postgresql" and connection.connection not in _known_connections:
        _known_connections.add(connection.connection)
        extend_leases(_DATABASE_STARTED)


def extend_leases(restarted: Combinable) -> None:
    """Extends the leases that were being renewed when the database went down.

    One that is much older than the newest had lost its worker before, and gets no more time.
    """
    until = restarted + AFTER_RESTART
    for held in (Thread.objects.filter(status__in=CLAIMED), sandboxes.owned()):
        from_before = held.filter(lease_expires__lt=restarted + LEASE)
        newest = Subquery(from_before.order_by("-lease_expires").values("lease_expires")[:1])
        renewed = held.alias(behind=newest - F("lease_expires")).filter(behind__lt=LEASE / 2)
        ending = renewed.filter(lease_expires__lt=until)
        ending.alias(until=until).filter(until__gt=Now()).update(lease_expires=until)


def release_abandoned(threads: QuerySet[Thread], *, may_be_frozen: bool = True) -> None:
    """Requeues those of `threads` that are claimed, because their workers are gone."""
    abandoned = threads.filter(status__in=CLAIMED)
    for pk in list(abandoned.values_list("pk", flat=True)):
        with transaction.atomic():
            # A frozen worker can hold one row for a while, which must not hold up the others.
            if thread := abandoned.select_for_update(skip_locked=True).filter(pk=pk).first():
                thread.workspace_abandoned |= may_be_frozen
                sandboxes.release_lost(thread, may_be_frozen=may_be_frozen)
                _release(thread)


def release_lost_sandboxes(rows: QuerySet[KeptSandbox], *, may_be_frozen: bool = True) -> None:
    """Releases kept sandboxes whose workers are gone. During a turn, that turn's lease decides."""
    for pk in list(rows.values_list("pk", flat=True)):
        with transaction.atomic():
            free = Thread.objects.select_for_update(skip_locked=True).exclude(status__in=CLAIMED)
            if (thread := free.filter(pk=pk).first()) and (row := rows.filter(pk=pk).first()):
                if row.worker:
                    sandboxes.release_lost(thread, may_be_frozen=may_be_frozen)
                else:
                    sandboxes.release(thread, "The sandbox did not open, as no worker had room.")


def _release(thread: Thread) -> None:
    error = count_setback(thread, is_outage=_database_restarted(thread))
    cut_off = [*_end_running_script(thread), *end_lost_repair(thread)]
    record.add_events(thread, cut_off, "workspace_abandoned")
    # With calls unrecorded, a stop too goes through a worker, which makes the checkpoint.
    if thread.stop_requested and not thread.unsaved_calls:
        record.end_turn(thread, Status.CANCELLED)
    elif error:
        record.end_turn(thread, Status.FAILED, error=error)
    else:
        record.add_events(thread, [Notice(text="The worker was lost, and another takes over.")])
        record.set_status(thread, Status.QUEUED)


def _database_restarted(thread: Thread) -> bool:
    """Says whether PostgreSQL restarted since the last renewal. The turn is then not to blame."""
    if connection.vendor != "postgresql":
        return False
    return Thread.objects.filter(pk=thread.pk, lease_expires__lt=_DATABASE_STARTED + LEASE).exists()


def _end_running_script(thread: Thread) -> list[Event]:
    """Ends a setup or check that was running. The agent's own calls are the next claim's."""
    recent = islice(newest_first(thread), 200)
    last = next((each for each in recent if isinstance(each, CallStarted | CallFinished)), None)
    if not (isinstance(last, CallStarted) and last.tool in SCRIPTS):
        return []
    return [CallFinished(**last.model_dump(exclude={"type"}), outcome="interrupted", output="")]


def _expired() -> QuerySet[Thread]:
    return Thread.objects.filter(status__in=CLAIMED, lease_expires__lte=Now())


@prepared
def _first_expired() -> QuerySet[Thread, tuple[UUID]]:
    return _expired().values_list("pk")[:1]


class Sweeper:
    """Requeues expired leases and repeats wake-ups. Every worker runs one, which is harmless."""

    def __init__(self) -> None:
        self._woken: dict[tuple[UUID, int | None], float] = {}
        self._sandboxes_swept_at = -float("inf")

    def sweep(self) -> None:
        if _first_expired():
            release_abandoned(_expired())
        self._sweep_sandboxes()
        if not any_where(Thread, status=Status.QUEUED):
            self._woken = {}
            return
        # The queue is left to the workers that have room, so a long one costs the busy nothing.
        has_room = len(claims.running) < settings.CONFIG.concurrency
        if has_room and starts.has_line:  # Any other turn would only join the line.
            queued = interrupted().order_by("active_at")[:HEAD]
        else:
            ready = [pk for threads in startable().values() for pk in threads] if has_room else []
            queued = Thread.objects.filter(pk__in=ready).order_by("active_at")
        now, recent = time.monotonic(), self._woken
        self._woken = {}  # The others are forgotten, so each is woken as soon as it can start.
        marked = queued.annotate(is_takeover=WAS_INTERRUPTED)
        for pk, turn, is_takeover in marked.values_list("pk", "turn", "is_takeover"):
            woken = recent.get((pk, turn), -float("inf"))
            if now - woken > (WAKE_TAKEOVER_SECONDS if is_takeover else WAKE_AGAIN_SECONDS):
                announce.wake_worker(pk)
                woken = now
            self._woken[pk, turn] = woken

    def _sweep_sandboxes(self) -> None:
        if time.monotonic() - self._sandboxes_swept_at > SANDBOX_SECONDS:
            self._sandboxes_swept_at = time.monotonic()
            requested = KeptSandbox.objects.filter(state=KeptSandbox.State.REQUESTED)
            release_lost_sandboxes((requested | sandboxes.owned()).filter(lease_expires__lte=Now()))
            for pk in requested.exclude(thread__status__in=ACTIVE).values_list("pk", flat=True):
                announce.wake_worker(pk)
