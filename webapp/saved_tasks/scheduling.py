"""Fires the schedules that are due, once each, however many workers look."""

import logging
import threading
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from webapp.lib import disk
from webapp.lib.db.prepared import prepared, rows_where
from webapp.lib.rate_limit import TooFast
from webapp.saved_tasks import cron, pausing, starting
from webapp.saved_tasks.models import Run, SavedTask, locked

log = logging.getLogger(__name__)

CORRECTION = timedelta(days=1)
"""A clock that is set back by more than this was wrong, so the schedule does not wait for it."""
_asking: dict[frozenset[object], threading.Thread] = {}
"""This process's Python threads that fire schedules, by the forges that they have to ask."""


def plan_next_run(saved: SavedTask) -> None:
    """Sets the next time. It lies after the last firing, even if the clock has been set back."""
    now, saved.next_run_at = timezone.now(), None
    if saved.fired_at and saved.fired_at > now + CORRECTION:
        saved.fired_at = None
    if saved.schedule and not saved.paused:
        times = cron.times_after(saved.schedule, saved.time_zone, max(now, saved.fired_at or now))
        saved.next_run_at = next(times, None)


def fire_due() -> None:
    """Fires what is due. Each forge is asked on the side, so a slow one delays only its own."""
    if not _first_due(timezone.now()):
        return
    by_forges: dict[frozenset[object], list[UUID]] = defaultdict(list)
    for saved in _due(timezone.now()).order_by("next_run_at").only("branch", "only_if_red"):
        asked = saved.repositories.all() if saved.branch or saved.only_if_red else []
        by_forges[frozenset(each.connection_id or each.url for each in asked)].append(saved.pk)
    asking_none = by_forges.pop(frozenset(), [])
    for forges, ids in by_forges.items():
        if not (forges in _asking and _asking[forges].is_alive()):
            _asking[forges] = threading.Thread(target=_fire_aside, args=(ids,), daemon=True)
            _asking[forges].start()
    _fire_each(asking_none)


def _due(now: datetime) -> QuerySet[SavedTask]:
    return SavedTask.objects.filter(next_run_at__lte=now)


@prepared
def _first_due(now: datetime) -> QuerySet[SavedTask, tuple[UUID]]:
    return _due(now).values_list("pk")[:1]


def _fire_aside(ids: list[UUID]) -> None:
    try:
        _fire_each(ids)
    except Exception:  # Only an outage or a full disk gets here, and they stay due.
        log.warning("Schedules wait for the database, or for room on a disk.")
    finally:
        connection.close()


def _fire_each(ids: list[UUID]) -> None:
    for pk in ids:
        try:
            # Over its owner's rate limit, or deleted meanwhile. The first stays due.
            with suppress(TooFast, SavedTask.DoesNotExist):
                pausing.count_failures(Run.objects.filter(saved_task=pk))
                _fire(_due(timezone.now()).get(pk=pk))
        except Exception as error:
            if disk.is_transient(error):
                raise
            log.exception("The schedule of saved task %s failed.", pk)


def _fire(seen: SavedTask) -> None:
    if pausing.pause_if_owner_is_out(seen):
        return
    repositories = seen.repositories.order_by("name")
    plans = starting.prepare(seen, seen.owner, repositories, Run.Cause.SCHEDULE)
    with transaction.atomic():
        saved, due_at = locked(seen), seen.next_run_at
        if (saved.next_run_at, saved.version, saved.owner_id) != (
            due_at,
            seen.version,
            seen.owner_id,
        ):
            return  # Another worker has fired it, or someone has changed it.
        # Counting on from now makes one run of all that were missed.
        saved.fired_at = max(timezone.now(), due_at or timezone.now())
        plan_next_run(saved)
        saved.save(update_fields=["fired_at", "next_run_at"])
        if not saved.runs.filter(due_at=due_at).exists():  # It can come round after a correction.
            for plan in plans:
                plan.run.due_at = due_at
            starting.start(saved, plans)


def follow_corrected_clock() -> None:
    """Brings back the schedules that fired while the clock was far ahead."""
    for each in rows_where(SavedTask, fired_at__gt=timezone.now() + CORRECTION):
        with suppress(SavedTask.DoesNotExist), transaction.atomic():
            saved = locked(each)
            if saved.fired_at == each.fired_at:
                plan_next_run(saved)
                saved.save(update_fields=["fired_at", "next_run_at"])
