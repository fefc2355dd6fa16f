"""Search results: the index's matches, gathered by thread, with snippets from the events."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import OuterRef, Subquery
from django.utils import timezone

from agent_worker import events
from webapp.accounts.models import Team
from webapp.lib.paging import BadCursor
from webapp.oversight.forms import EARLIEST
from webapp.oversight.models import Entry
from webapp.oversight.review import listing
from webapp.oversight.search import index, words
from webapp.threads.models import Event, Thread

MATCHES_PER_PAGE = 500
SNIPPETS_PER_THREAD = 3
BEFORE, LENGTH = 50, 220


class Snippet(NamedTuple):
    event: int
    kind: str
    parts: list[tuple[str, bool]]
    """Pieces of text, and whether each is a match."""


@dataclass
class Result:
    thread: Thread
    snippets: list[Snippet]
    more: int = 0


def search(
    team: Team, chosen: Mapping[str, Any], cursor: str = "", size: int = listing.THREADS_PER_PAGE
) -> tuple[list[Result], str]:
    """Returns a page of results, newest match first, and the next page's cursor."""
    by_thread, next_page = _matches(team, chosen, cursor, size)
    threads = _threads(by_thread)
    body = Event.objects.filter(thread=OuterRef("thread"), number=OuterRef("event"))
    shown = [pk for ids in by_thread.values() for pk in ids[:SNIPPETS_PER_THREAD]]
    rows = Entry.objects.defer("tokens").annotate(body=Subquery(body.values("sealed_body")))
    entries, phrases = rows.in_bulk(shown), words.phrases(chosen["q"])
    results = []
    for thread in threads:
        ids = by_thread[thread.pk]
        snippets = [
            Snippet(entry.event, entry.kind, snippet(_text(thread, entry, entry.body), phrases))
            for pk in reversed(ids[:SNIPPETS_PER_THREAD])
            if (entry := entries.get(pk))
        ]
        results.append(Result(thread, snippets, len(ids) - len(snippets)))
    return results, next_page


def every_match(team: Team, chosen: Mapping[str, Any]) -> Iterator[Thread]:
    seen: set[UUID] = set()
    cursor = str(index.NEWEST)
    while cursor:
        by_thread, cursor = _matches(team, chosen, cursor, MATCHES_PER_PAGE)
        yield from (thread for thread in _threads(by_thread) if thread.pk not in seen)
        seen.update(by_thread)


def snippet(text: str, phrases: list[list[str]]) -> list[tuple[str, bool]]:
    text = " ".join(text.split())
    found = list(words.WORD.finditer(text))
    folded = [words.fold(each[0]) for each in found]
    spans = sorted(
        (found[at].start(), found[at + len(phrase) - 1].end())
        for phrase in phrases
        for at, word in enumerate(folded)
        if word == phrase[0] and folded[at : at + len(phrase)] == phrase
    )
    first = spans[0][0] if spans else 0
    # From the start of a word, if there is one within reach.
    done = text.find(" ", first - BEFORE, first) + 1 or first if first > BEFORE else 0
    end = done + LENGTH
    parts = [("… ", False)] if done else []
    for start, stop in spans:
        if done <= start < end:
            parts += [(text[done:start], False), (text[start:stop], True)]
            done = stop
    return [*parts, (text[done:end] + (" …" if max(done, end) < len(text) else ""), False)]


def _matches(
    team: Team, chosen: Mapping[str, Any], cursor: str, most_threads: int
) -> tuple[dict[UUID, list[int]], str]:
    if not re.fullmatch(r"[0-9]{0,19}", cursor):
        raise BadCursor("That is not the address of a page.")
    facts = index.scope(**{name: chosen.get(name) for name in ("kind", "person", "repository")})
    among = listing.filtered(team, chosen).filter(zdr=False)
    before = min(int(cursor or index.NEWEST), index.NEWEST)
    terms = words.wanted(chosen["q"]) | facts
    ids = index.matches(team.pk, terms, among, before, MATCHES_PER_PAGE + 1, _periods(chosen))
    entries = Entry.objects.filter(pk__in=ids).order_by("-pk").values_list("pk", "thread")
    by_thread: dict[UUID, list[int]] = {}
    for taken, (pk, thread) in enumerate(entries):
        if taken == MATCHES_PER_PAGE or (
            thread not in by_thread and len(by_thread) == most_threads
        ):
            return by_thread, str(pk + 1)
        by_thread.setdefault(thread, []).append(pk)
    return by_thread, ""


def _periods(chosen: Mapping[str, Any]) -> set[str]:
    """Returns the terms for the chosen days.

    A range up to today needs none, as newest come first.
    """
    until = chosen.get("until")
    if not until or until >= timezone.now().date():
        return set()
    return index.periods(chosen.get("since") or EARLIEST, until)


def _threads(ids: Mapping[UUID, object]) -> list[Thread]:
    found = Thread.objects.select_related(*listing.SHOWN).in_bulk(ids)
    # Not in the query, where SQLite would walk the index of all threads that are not erased.
    return [found[pk] for pk in ids if pk in found and not found[pk].erased_at]


def _text(thread: Thread, entry: Entry, body: bytes) -> str:
    if entry.sealed_text:
        return thread.key.text(entry.sealed_text)
    found = index.passage(events.load(thread.key.open(body)))
    return found.text if found else ""
