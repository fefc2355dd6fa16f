"""Retries publishing after a failure, since nobody may be there to click."""

from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from webapp.accounts.models import Role
from webapp.pulls.models import PublishRetry, publication_of
from webapp.threads import record
from webapp.threads.models import Job, Thread, Turn, require_thread

PAUSE_SECONDS = (5, 30, 120, 600, 3600, 6 * 3600)
PROMISE = " Treadle tries again by itself."


def is_retry(turn: Turn) -> bool:
    """Says whether Treadle queued the turn, and not a person."""
    return turn.job == Job.PUBLISH and PublishRetry.objects.filter(turn=turn, count__gt=0).exists()


def mark_as_unasked(locked: Thread, turn: Turn) -> None:
    """Counts a turn as Treadle's first try, so that it publishes only what needs no person."""
    fields = {"turn": turn, "count": 1, "due_at": None}
    PublishRetry.objects.update_or_create(thread=locked, defaults=fields)


def schedule(locked: Thread, turn: Turn, wait: float) -> bool:
    """Schedules a retry in at least `wait` seconds. Returns False if no retries are left."""
    count = PublishRetry.objects.filter(turn=turn).values_list("count", flat=True).first() or 0
    if count >= len(PAUSE_SECONDS):
        return False
    due_at = timezone.now() + timedelta(seconds=max(PAUSE_SECONDS[count], wait))
    fields = {"turn": turn, "count": count, "due_at": due_at}
    PublishRetry.objects.update_or_create(thread=locked, defaults=fields)
    return True


def publish_again(retry: PublishRetry) -> float | None:
    """Queues a turn once the forge answers, so that an outage of any length uses up no tries."""
    repository = retry.repository
    if repository.connection and _is_wanted(retry, retry.thread):
        repository.forge().repository(repository.name)
    with transaction.atomic():
        thread = record.lock(retry.thread)
        retry.refresh_from_db(fields=["turn", "count"])
        if thread.under_way:
            return PAUSE_SECONDS[0]
        if _is_wanted(retry, thread):
            record.queue_turn(thread, retry.turn.started_by, Job.PUBLISH)
            rows = PublishRetry.objects.filter(pk=retry.pk)
            rows.update(turn=thread.turn, count=retry.count + 1)
        elif not thread.erased_at:
            _take_back_promise(thread)
    return None


def _is_wanted(retry: PublishRetry, thread: Thread) -> bool:
    """Says whether the retry should still run.

    A later turn cancels it: that turn publishes by itself, and if it was stopped, its unfinished
    work must not be pushed.
    """
    try:
        require_thread(retry.turn.started_by, thread, Role.MEMBER)
    except PermissionDenied:
        return False
    later = thread.turns.filter(pk__gt=retry.turn_id).exclude(job__in=(Job.COMPACT, Job.CHECK))
    ended = thread.erased_at or thread.archived_at or thread.repository.detached
    return not (ended or later.exists())


def _take_back_promise(locked: Thread) -> None:
    publication = publication_of(locked)
    if publication.reason.endswith(PROMISE):
        publication.change(sealed_reason=locked.key.seal(publication.reason.removesuffix(PROMISE)))
        locked.status_comments.update(due_at=timezone.now())
