"""Runs due jobs, each on one worker at a time, and retries those that fail."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.forges.protocol import Unauthorized, Unavailable
from webapp.lib.db.connections import release_connection
from webapp.lib.db.prepared import any_where
from webapp.pulls.models import (
    Delivery,
    Publication,
    PublishRetry,
    Reply,
    ReviewPost,
    StatusComment,
    Workflow,
)
from webapp.repos.models import Repository

log = logging.getLogger(__name__)

E = TypeVar("E", Workflow, Delivery, StatusComment, Reply, ReviewPost, Publication, PublishRetry)

BUSY = timedelta(seconds=90)
LONGEST_PAUSE_SECONDS = 600
MAX_ATTEMPTS = 8


def run_due(
    rows: QuerySet[E], handler: Callable[[E], float | None], *, gives_up: bool = True
) -> None:
    """Claims each due row and passes it to `handler`.

    The handler returns the seconds until the job is due again, or None if it is finished.
    """
    now = timezone.now()
    is_due = {"due_at__lte": now, "busy_until__lte": now}
    if not any_where(rows.model, **is_due):
        return
    due = rows.filter(**is_due)
    for pk in list(due.order_by("due_at", "pk").values_list("pk", flat=True)[:50]):
        # The job falls due again when the claim expires, in case this worker dies.
        until = timezone.now() + BUSY
        if not due.filter(pk=pk).update(due_at=until, busy_until=until, attempts=F("attempts") + 1):
            continue
        if (job := rows.filter(pk=pk, busy_until=until).first()) is None:
            continue
        release_connection()
        pause, problem = _attempt(job, handler, gives_up)
        now = timezone.now()
        later = None if pause is None else now + timedelta(seconds=pause)
        own = _held(job)
        own.filter(due_at=until).update(due_at=later)  # Unless it fell due again meanwhile.
        free = (later or now) if problem else now
        own.update(busy_until=free, problem=problem, attempts=F("attempts") if problem else 0)


def renew(job: E) -> None:
    """Extends the claim on a job, or raises Unavailable if another worker has taken it over.

    Call it before anything that must not be done twice, since a slow worker can be replaced.
    """
    until = timezone.now() + BUSY
    if not _held(job).update(busy_until=until):
        raise Unavailable("Another worker has taken it over.")
    job.busy_until = until
    release_connection()


def resume(repositories: QuerySet[Repository]) -> None:
    """Makes every failed job of these repositories due now, including abandoned ones."""
    now = timezone.now()
    # A claim that ends sooner may belong to a worker that is running the job right now.
    idle = Q(busy_until__lte=now) | Q(busy_until__gt=now + BUSY)
    for rows in (
        Workflow.objects.filter(repository__in=repositories),
        Delivery.objects.filter(repository__in=repositories),
        StatusComment.objects.filter(repository__in=repositories),
        Reply.objects.filter(thread__repository__in=repositories),
        ReviewPost.objects.filter(thread__repository__in=repositories),
        Publication.objects.filter(thread__repository__in=repositories),
        PublishRetry.objects.filter(thread__repository__in=repositories),
    ):
        rows.filter(idle).exclude(problem="").update(due_at=now, busy_until=now)


def _held(job: E) -> QuerySet[E]:
    return type(job)._default_manager.filter(pk=job.pk, busy_until=job.busy_until)


def _attempt(
    job: E, handler: Callable[[E], float | None], gives_up: bool
) -> tuple[float | None, str]:
    pause = min(2.0 ** min(job.attempts, 10), LONGEST_PAUSE_SECONDS)
    try:
        return handler(job), ""
    except Unavailable as error:
        return max(pause, error.wait), str(error)
    except Unauthorized as error:
        # Poll now. Settings shows what the poll finds, and with webhooks polls are rare.
        healthy = Workflow.objects.filter(repository=job.repository, problem="")
        healthy.update(due_at=timezone.now())
        return pause, str(error)
    except TreadleError as error:
        problem = str(error)
    except Exception as error:
        log.exception("%s %s failed.", type(job).__name__, job.pk)
        problem = f"Treadle hit an internal error ({type(error).__name__}). Its log has more."
    return None if gives_up and job.attempts >= MAX_ATTEMPTS else pause, problem
