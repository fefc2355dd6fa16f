"""The search index: what goes into it, and how each database is asked."""

import time
from collections.abc import Iterable
from datetime import UTC, date, timedelta
from typing import NamedTuple

from django.db import connection, models
from django.db.models.expressions import RawSQL

from agent_worker import events
from agent_worker.events import EDITING_TOOLS
from webapp.oversight.models import Entry
from webapp.oversight.search import words
from webapp.threads.models import Thread

NEWEST = 2**62
"""Beyond the id of every entry."""
FEW_THREADS = 300
MERGE_PAGES = 200
MERGE_PAUSE_SECONDS = 0.1
_DAY = timedelta(1)

# CROSS JOIN makes SQLite walk the matches newest first, and stop when it has enough.
_SQLITE = """
    SELECT e.id FROM oversight_fts f CROSS JOIN oversight_entry e ON e.id = f.rowid
    WHERE oversight_fts MATCH %s AND f.rowid < %s AND EXISTS ({threads})
    ORDER BY f.rowid DESC LIMIT %s"""
_POSTGRES = """
    SELECT e.id FROM oversight_entry e
    WHERE e.vector @@ %s::tsquery AND e.id < %s AND EXISTS ({threads})
    ORDER BY e.id DESC LIMIT %s"""
_DIALECTS = {"sqlite": (_SQLITE, " AND ", " OR "), "postgresql": (_POSTGRES, " & ", " | ")}


class Kind(models.TextChoices):
    MESSAGE = "message", "Messages"
    COMMAND = "command", "Commands"
    FILE = "file", "Files"
    HOST = "host", "Hosts"


class Passage(NamedTuple):
    kind: Kind
    text: str


def passage(event: events.Event) -> Passage | None:
    """Returns the searchable text of an event."""
    match event:
        case events.UserMessage() | events.AgentMessage() | events.Notice():
            return Passage(Kind.MESSAGE, event.text)
        case events.TurnEnded():
            return Passage(Kind.MESSAGE, event.error)
        case events.CallFinished(tool=tool) if tool in (*EDITING_TOOLS, "read_file", "view_image"):
            return Passage(Kind.FILE, event.patch or event.title)
        case events.CallFinished(tool=tool) if tool != "update_plan":
            return Passage(Kind.COMMAND, event.title)
        case events.Approval(decision=None):
            return Passage(Kind.COMMAND, "\n".join([event.title, event.reason, *event.hosts]))
        case events.Approval():
            return Passage(Kind.MESSAGE, event.message)
        case events.WebSearch() | events.TerminalCommand():
            return Passage(Kind.COMMAND, _asked_for(event))
        case events.HostSeen():
            return Passage(Kind.HOST, event.host)
        case events.RepairStep():
            return passage(event.event)
    return None


def _asked_for(event: events.WebSearch | events.TerminalCommand) -> str:
    if isinstance(event, events.WebSearch):
        return event.query
    return event.title if event.is_start else "\n".join(event.entered)


def scope(**facts: object) -> set[str]:
    """Makes terms from an entry's fixed facts, so that the index itself can filter by them."""
    return {f"{name}:{value}" for name, value in facts.items() if value}


def periods(first: date, last: date) -> set[str]:
    """Covers a range of days with few terms: whole years, then whole months, then days."""
    terms, day = set(), first
    while day <= last:
        year, month, term = _periods_of(day)
        next_year = date(day.year + 1, 1, 1)
        next_month = (day.replace(day=1) + timedelta(31)).replace(day=1)
        if (day.month, day.day) == (1, 1) and next_year <= last + _DAY:
            term, day = year, next_year
        elif day.day == 1 and next_month <= last + _DAY:
            term, day = month, next_month
        else:
            day += _DAY
        terms.add(term)
    return terms


def _periods_of(day: date) -> tuple[str, str, str]:
    return f"began:{day:%Y}", f"began:{day:%Y-%m}", f"began:{day:%Y-%m-%d}"


def entry_for(thread: Thread, event: int, found: Passage, keep_text: bool = False) -> Entry:
    facts = scope(kind=found.kind, person=thread.created_by_id, repository=thread.repository_id)
    facts |= scope(thread=thread.pk) | {*_periods_of(thread.created_at.astimezone(UTC).date())}
    tokens = " ".join(words.hashed(thread.team_id, words.held(found.text) | facts))
    sealed = thread.key.seal(found.text) if keep_text else b""
    return Entry(thread=thread, event=event, kind=found.kind, tokens=tokens, sealed_text=sealed)


def matches(
    team_id: int,
    terms: Iterable[str],
    among: models.QuerySet[Thread],
    before: int,
    limit: int,
    begun_in: Iterable[str] = (),
) -> list[int]:
    """Returns the ids of the newest entries that hold every term.

    `begun_in` holds the `periods` in which the threads of `among` began.
    """
    tokens = words.hashed(team_id, terms)
    sql, both, either = _DIALECTS[connection.vendor]
    # Name the threads if they are few, or else their days, or all others' matches are walked.
    few = among.order_by().values_list("pk", flat=True)[: FEW_THREADS + 1]
    if not few:
        return []
    own = [term for pk in few for term in scope(thread=pk)]
    if named := words.hashed(team_id, own if len(few) <= FEW_THREADS else begun_in):
        tokens.append(f"({either.join(named)})")
    query = both.join(tokens)
    its_thread = among.filter(pk=RawSQL("e.thread_id", ())).order_by().values("pk")
    threads, parameters = its_thread.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(sql.format(threads=threads), [query, before, *parameters, limit])
        return [pk for (pk,) in cursor.fetchall()]


def tidy() -> None:
    """Merges FTS5's segments a little at a time, which alone drops deleted entries' hashes."""
    if connection.vendor != "sqlite":
        return
    pages = -MERGE_PAGES  # A negative count begins a merge of everything.
    with connection.cursor() as cursor:
        while True:
            before = connection.connection.total_changes
            cursor.execute(
                "INSERT INTO oversight_fts(oversight_fts, rank) VALUES ('merge', %s)", [pages]
            )
            if connection.connection.total_changes - before < 2:
                return
            pages = MERGE_PAGES
            time.sleep(MERGE_PAUSE_SECONDS)
