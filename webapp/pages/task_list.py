"""The list of tasks. Each query walks an index from a cursor, so every page costs the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Q, QuerySet
from django.template.loader import render_to_string
from django.utils import timezone

from webapp.accounts.models import User
from webapp.lib.paging import BadCursor, cursor_after, read_page
from webapp.lib.parsing import read_number
from webapp.oversight.search.task_search import search_tasks
from webapp.threads.models import (
    ACTIVE,
    ENDED_PULLS,
    Outcome,
    Thread,
    visible_threads,
    with_task_outcome,
)

TASKS_PER_PAGE = 30
MAX_URGENT = 10
FAILURE_IS_NEWS = timedelta(days=3)
FILTERS = ("q", "status", "repository", "mine", "archived")
_ORDER = ("-active_at", "-id")
_AWAITING = (Outcome.WAITING, Outcome.HELD)
_RACE_WAITS = (Outcome.WAITING, Outcome.PAUSED, Outcome.UNPICKED)
_NEWS = (
    Outcome.PLANNED,
    Outcome.CHECKS_FAILED,
    Outcome.CI_FAILED,
    Outcome.FINDINGS,
    Outcome.UNREVIEWED,
    Outcome.UNPUBLISHED,
    Outcome.LEFT_OUT,
    Outcome.UNTESTED,
    Outcome.BASE_RED,
)
STATUSES: dict[str, tuple[str, tuple[Outcome, ...]]] = {
    "active": ("Under way", (Outcome.QUEUED, Outcome.PREPARING, Outcome.RUNNING)),
    "waiting": (Outcome.WAITING.label, _AWAITING),
} | {each.value: (each.label, (each,)) for each in Outcome if each not in (*ACTIVE, *_AWAITING)}


@dataclass
class Listing:
    chosen: dict[str, str]
    tasks: list[Thread] = field(default_factory=list)
    urgent: list[Thread] = field(default_factory=list)
    newest: str = ""
    older: str = ""
    """The addresses of other pages, where there are any."""


def render_list(user: User, team_id: int, query: Mapping[str, str]) -> str:
    """Renders the list, for the page and its websocket alike."""
    context = {"list": listing(user, team_id, query), "user_id": user.pk}
    return render_to_string("threads/_list.html", context)


def listing(user: User, team_id: int, query: Mapping[str, str]) -> Listing:
    """Reads one page of the list. Values in `query` that make no sense are ignored."""
    chosen = {name: value for name in FILTERS if (value := query.get(name, "").strip()[:200])}
    found = Listing(chosen)
    threads = _filtered(user, team_id, chosen)
    if "q" in chosen:
        threads = Thread.objects.filter(pk__in=search_tasks(threads, team_id, chosen["q"]))
    if cursor := query.get("before", ""):
        found.newest = f"?{urlencode(chosen)}"
    urgent = [] if chosen or cursor else _urgent(user, threads)
    # Ids come first, since sorting is cheap on an index alone and costly with seven tables joined.
    rest = threads.exclude(pk__in=urgent)
    _, outcomes = STATUSES.get(chosen.get("status", ""), ("", ()))
    try:
        ids = _newest(_by_outcome(rest, outcomes) or [rest], TASKS_PER_PAGE + 1, cursor)
    except BadCursor:
        return listing(user, team_id, chosen)
    rows = visible_threads(user).in_bulk([*urgent, *ids[:TASKS_PER_PAGE]])
    found.urgent, found.tasks = ([rows[pk] for pk in each if pk in rows] for each in (urgent, ids))
    if len(ids) > TASKS_PER_PAGE and found.tasks:
        last = found.tasks[-1]
        found.older = "?" + urlencode(chosen | {"before": cursor_after(last.active_at, last.pk)})
    return found


def _filtered(user: User, team_id: int, chosen: Mapping[str, str]) -> QuerySet[Thread]:
    threads = visible_threads(user).select_related(None).filter(team=team_id, listed=True)
    if "archived" in chosen or "q" not in chosen:  # A search reaches into the archive.
        threads = threads.filter(archived_at__isnull="archived" not in chosen)
    if (repository := read_number(chosen.get("repository"))) is not None:
        threads = threads.filter(repository=repository)
    return threads.filter(created_by=user) if "mine" in chosen else threads


def _by_outcome(threads: QuerySet[Thread], outcomes: Sequence[Outcome]) -> list[QuerySet[Thread]]:
    """Returns a query for each condition, since an index is in order only within one."""
    return [threads.filter(each) for each in with_task_outcome(outcomes)] if outcomes else []


def _newest(parts: list[QuerySet[Thread]], count: int, cursor: str = "") -> list[UUID]:
    """Reads a page of each part, and returns the ids of the newest threads among them all."""
    rows: list[tuple[datetime, UUID]] = []
    for part in parts:
        keys = part.values_list("active_at", "id", named=True)
        rows += read_page(keys, _ORDER, count, cursor)[0]
    return [pk for _, pk in sorted(rows, reverse=True)[:count]]


def _urgent(user: User, threads: QuerySet[Thread]) -> list[UUID]:
    """Finds the user's tasks that wait for a person, or have recently ended with more to do.

    A task that a forge's bot started is shown to everyone while it waits.
    """
    own = Q(created_by=user) | Q(turn__started_by=user)
    threads = threads.filter(erased_at=None)
    anyones = own | Q(created_by__is_bot=True)
    is_recent = Q(active_at__gt=timezone.now() - FAILURE_IS_NEWS)
    answerable = threads.filter(anyones, unpicked=False)
    waiting = [answerable.filter(status=Outcome.WAITING), answerable.filter(caveat=Outcome.HELD)]
    all_failed = own & is_recent & Q(race__outcome=Outcome.FAILED)
    race_waits = anyones & Q(race__outcome__in=_RACE_WAITS)
    waiting.append(threads.filter(race_waits | all_failed, unpicked=True))
    recent = threads.filter(own, is_recent, unpicked=False)
    at_a_limit = Q(caveat=Outcome.CANCELLED, status=Outcome.CANCELLED)
    unsettled = recent.filter(Q(caveat__in=[*_NEWS, Outcome.FAILED]) | at_a_limit)
    ended = [recent.filter(status=Outcome.FAILED), unsettled.exclude(pull_state__in=ENDED_PULLS)]
    return _newest(waiting, MAX_URGENT) + _newest(ended, MAX_URGENT)
