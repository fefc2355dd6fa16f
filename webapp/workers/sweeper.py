"""Finds the turns that a dead worker or a lost wake-up would leave stuck."""

import time
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agent_worker.events import Notice
from webapp.threads import announce, record
from webapp.threads.models import CLAIMED, Status, Thread
from webapp.threads.queue import startable

SWEEP_SECONDS = 0.5
MAX_CRASHES = 4


def release_abandoned(threads: QuerySet[Thread]) -> None:
    """Requeue those of `threads` that are claimed, for their workers are gone."""
    abandoned = threads.filter(status__in=CLAIMED)
    for pk in abandoned.values_list("pk", flat=True):
        with transaction.atomic():
            if thread := abandoned.select_for_update().filter(pk=pk).first():
                _release(thread)


def _release(thread: Thread) -> None:
    turn = thread.turn
    assert turn is not None
    turn.crashes += 1
    turn.save()
    # With calls unrecorded, a stop too goes through a worker, which makes the checkpoint.
    if thread.stop_requested and not thread.unsaved_calls:
        record.end_turn(thread, Status.CANCELLED)
    elif turn.crashes >= MAX_CRASHES:
        error = f"{turn.crashes} workers died on this turn; see their log. Retry recovers the work."
        record.end_turn(thread, Status.FAILED, error=error)
    else:
        record.add_events(thread, [Notice(text="The worker was lost, and another takes over.")])
        record.set_status(thread, Status.QUEUED)


class Sweeper:
    """Every worker process runs one. Doing a thing twice is harmless."""

    def __init__(self) -> None:
        self._woken: dict[tuple[UUID, int | None], float] = {}

    def sweep(self) -> None:
        release_abandoned(Thread.objects.filter(lease_expires__lte=Now()))
        ready = {pk for threads in startable().values() for pk in threads}
        queued = Thread.objects.filter(status=Status.QUEUED).order_by("active_at")
        now, recent = time.monotonic(), self._woken
        self._woken = {}
        for pk, turn in queued.values_list("pk", "turn") if ready else ():
            if pk not in ready:  # Forgotten, so that it is woken as soon as its team has room.
                continue
            woken = recent.get((pk, turn), -float("inf"))
            if now - woken > announce.WAKE_UP_LIFE_SECONDS:
                announce.wake_worker(pk)
                woken = now
            self._woken[pk, turn] = woken
