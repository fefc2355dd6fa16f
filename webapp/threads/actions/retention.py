"""Archives threads, and erases those that a policy says are closed or idle for too long."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.audit import audit
from webapp.accounts.models import Retention, Team, User
from webapp.threads import record
from webapp.threads.actions.erasing import erase_task, one_of_many, sweep_erased
from webapp.threads.actions.guards import locked_for
from webapp.threads.live import announce
from webapp.threads.models import ACTIVE, CLOSED, Cause, Thread
from webapp.threads.retention.mail import mail_warnings
from webapp.threads.retention.policy import (
    erased_on_close,
    erasure_due,
    idle_days,
    notice_period,
    why_not_archive,
)


def archive_thread(user: User, thread: Thread) -> None:
    """Closes it, which under some policies erases it. A receipt just leaves the list."""
    with transaction.atomic():
        thread = locked_for(user, thread, erased_too=True)
        threads = record.lock_task(thread)
        if all(each.archived_at for each in threads):
            return
        if any(each.under_way for each in threads):
            raise TreadleError("The task is under way. Stop it, or wait for it, then archive it.")
        erases = erased_on_close(thread) and not thread.erased_at
        if erases and (reason := why_not_archive(user, thread)):
            raise TreadleError(reason)
        audit(user, thread.team, "task.archived", thread.pk)
        if erases:  # Its receipt stays in the list, where people look for the task.
            erase_task(thread, user, Cause.CLOSED)
        else:
            _save(thread, archived_at=timezone.now())
    sweep_erased()


@transaction.atomic
def unarchive_thread(user: User, thread: Thread) -> None:
    thread = locked_for(user, thread, erased_too=True)
    if any(each.archived_at for each in record.lock_task(thread)):
        _save(thread, archived_at=None)
        audit(user, thread.team, "task.unarchived", thread.pk)


@transaction.atomic
def keep_thread(user: User, thread: Thread) -> None:
    """Restarts a thread's idle time, which puts off its erasure."""
    thread = locked_for(user, thread, isolated_too=True)
    _save(thread, active_at=timezone.now(), warned_at=None)
    audit(user, thread.team, "task.kept", thread.pk)


def _save(thread: Thread, **fields: datetime | None) -> None:
    for each in record.lock_task(thread):
        Thread.objects.filter(pk=each.pk).update(**fields)
        announce.thread_changed(each, in_list=True)


def _at_rest() -> QuerySet[Thread]:
    """Selects the threads on which nothing runs. Of a task's attempts, one stands for all."""
    at_work = Thread.objects.filter(race=OuterRef("race"), status__in=ACTIVE)
    whole = Q(race=None) | (Q(listed=True) & ~Exists(at_work))
    return Thread.objects.filter(whole, erased_at=None).exclude(status__in=ACTIVE)


def erase_closed() -> None:
    """Erases closed threads where the policy says so. A running turn may finish first."""
    erasing = Q(zdr=True) | Q(team__in=Team.objects.filter(retention=Retention.CLOSE))
    closed = _at_rest().filter(CLOSED, erasing)
    for found in list(closed.only("race")):
        with one_of_many(found.pk):
            thread = record.lock(found)
            if closed.filter(pk=thread.pk).exists():
                erase_task(thread, None, Cause.CLOSED)


def erase_idle() -> None:
    """Warns of threads whose time is nearly up, and erases those whose warning has run out."""
    now, warned = timezone.now(), []
    for found in _nearly_idle(now):
        if (due := erasure_due(found)) and due > now:
            continue
        with one_of_many(found.pk):
            thread = record.lock(found)
            if thread.erased_at or thread.active_at != found.active_at:
                continue
            latest = max(each.active_at for each in record.lock_task(thread))
            if latest > thread.active_at:  # Another attempt was retried, or asked something.
                _save(thread, active_at=latest)
            elif (due := erasure_due(thread)) is None:
                thread.warned_at = now
                _save(thread, warned_at=now)
                if due := erasure_due(thread):
                    warned.append((thread, due))
            elif due <= now:
                erase_task(thread, None, Cause.IDLE)
    mail_warnings(warned)


def _nearly_idle(now: datetime) -> list[Thread]:
    found: list[Thread] = []
    for team in Team.objects.all():
        for zdr in (True, False):
            if (days := idle_days(team, zdr)) is not None:
                since = now - timedelta(days) + notice_period(days)
                idle = _at_rest().filter(team=team, zdr=zdr, active_at__lte=since)
                found += idle.select_related("team")
    return found
