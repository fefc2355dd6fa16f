"""Lists a team's threads for review: all of them by filter, or those in the queue."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import F, QuerySet

from webapp.accounts.models import Team
from webapp.lib.downloads import in_batches
from webapp.lib.paging import cursor_after, read_page
from webapp.oversight.forms import ERASED, midnight
from webapp.oversight.models import Review, State
from webapp.threads.models import WITHOUT_AGENT, Outcome, Thread, with_outcome

THREADS_PER_PAGE = 30
_NEWEST_FIRST, _OLDEST_FIRST = ("-at", "-tie"), ("at", "tie")
MAX_COUNTED = 99
SHOWN = ("repository", "model", "created_by", "race", "review__decided_by")
_COLUMNS = {"person": "created_by", "repository": "repository", "model": "model"}


Page = tuple[list[Thread], str]
"""Threads, and the cursor of the next page if there is one."""


def filtered(team: Team, chosen: Mapping[str, Any]) -> QuerySet[Thread]:
    """Selects threads by the filter form.

    They are annotated with `at` and `tie`, the columns of the index that has them in order.
    """
    # These are Treadle's own runs of tests, in which no model or person had a say.
    threads = Thread.objects.filter(team=team).exclude(kind__in=WITHOUT_AGENT, listed=False)
    if flag := chosen.get("flag"):
        threads = threads.filter(marks__team=team, marks__rule=flag)
    at, tie = ("marks__started_at", "marks__thread") if flag else ("created_at", "id")
    conditions = {column: chosen[name] for name, column in _COLUMNS.items() if chosen.get(name)}
    if (status := chosen.get("status")) == ERASED:
        conditions["erased_at__isnull"] = False
    elif status == Outcome.UNPICKED:
        conditions |= {"race__outcome": status, "race__picked": None}
    elif status:
        outcomes = (status, Outcome.HELD) if status == Outcome.WAITING else (status,)
        threads = threads.filter(reduce(or_, (q for each in outcomes for q in with_outcome(each))))
    if chosen.get("since"):
        conditions["at__gte"] = midnight(chosen["since"])
    if chosen.get("until"):
        conditions["at__lt"] = midnight(chosen["until"] + timedelta(1))
    return threads.annotate(at=F(at), tie=F(tie)).filter(**conditions)


def queue_page(team: Team, state: str, cursor: str = "", size: int = THREADS_PER_PAGE) -> Page:
    """Returns a page of the queue. It is oldest first, except for approved reviews."""
    threads = Thread.objects.filter(review__team=team, review__state=state)
    ordered = threads.annotate(at=F("review__since"), tie=F("review__thread"))
    order = _NEWEST_FIRST if state == State.APPROVED else _OLDEST_FIRST
    return read_page(ordered.select_related(*SHOWN), order, size, cursor)


def following(review: Review) -> Thread | None:
    """Returns the next thread in the same part of the queue, wrapping around at its end."""
    after = cursor_after(review.since, review.pk)
    for cursor in (after, ""):
        threads, _ = queue_page(review.team, review.state, cursor, 1)
        for thread in threads:
            if thread.pk != review.pk:
                return thread
    return None


def waiting(team: Team, state: str) -> str:
    count = Review.objects.filter(team=team, state=state)[: MAX_COUNTED + 1].count()
    return f"{MAX_COUNTED}+" if count > MAX_COUNTED else str(count or "")


def page(threads: QuerySet[Thread], cursor: str = "", size: int = THREADS_PER_PAGE) -> Page:
    """Returns a page of what `filtered` has selected, newest first."""
    return read_page(threads.select_related(*SHOWN), _NEWEST_FIRST, size, cursor)


def every_thread(threads: QuerySet[Thread]) -> Iterator[Thread]:
    """Yields all that `filtered` has selected, newest first."""
    return in_batches(threads.select_related(*SHOWN), *_NEWEST_FIRST)
