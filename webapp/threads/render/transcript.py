"""Turns a thread into HTML. The page and the websocket both get theirs here, so they agree."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict
from zlib import crc32

from django.template.loader import render_to_string
from django.urls import reverse

from agent_worker.events import (
    EDITING_TOOLS,
    Approval,
    CallFinished,
    CallStarted,
    Event,
    Live,
    Repair,
    RepairStep,
    TerminalCommand,
)
from webapp.threads.models import Thread
from webapp.threads.queue import why_waiting
from webapp.threads.record import read_events
from webapp.threads.render.attention import attention_for
from webapp.threads.results.outcome import was_refused

EVENTS_PER_PAGE = 150
_TOOL_TEMPLATES = dict.fromkeys(EDITING_TOOLS, "patch") | {"update_plan": "plan"}


class Entry(TypedDict):
    id: str
    html: str


class Page(NamedTuple):
    entries: list[Entry]
    earlier: int
    """The last event before it, unless that is shown already."""
    later: str
    """The address of what follows it, unless that is shown already."""


def entries(events: Sequence[tuple[int, Event]]) -> list[Entry]:
    """Renders events. An entry replaces an earlier one with its id, here as in the browser."""
    latest = {entry_id(number, event): (number, event) for number, event in events}
    return [
        Entry(
            id=name,
            html=render_to_string(_template(event), {"id": name, "number": number, "event": event}),
        )
        for name, (number, event) in latest.items()
    ]


def first_pages(thread: Thread, linked: int) -> list[Page]:
    """Renders the newest entries, and before them those around the event that a link names."""
    start = thread.last_event - EVENTS_PER_PAGE
    if not 0 < linked <= start:
        return [page(thread, thread.last_event)]
    around = page(thread, min(linked + EVENTS_PER_PAGE // 2, start), gap_end=start)
    return [around, page(thread, thread.last_event, start)]


def page(thread: Thread, last: int, shown: int = 0, gap_end: int = 0) -> Page:
    """Renders the entries up to event `last`.

    Those up to `shown`, and those after `gap_end`, are on the page already.
    """
    earlier = min(last, max(shown, last - EVENTS_PER_PAGE))
    events = read_events(thread, earlier, last - earlier)
    if last < thread.last_event:
        # What ends on a later page stands there.
        ended = {entry_id(*each) for each in read_events(thread, last, EVENTS_PER_PAGE)}
        events = [each for each in events if entry_id(*each) not in ended]
    later = ""
    if last < gap_end:
        address = reverse("task_earlier", args=[thread.pk, min(last + EVENTS_PER_PAGE, gap_end)])
        later = f"{address}?after={last}&gap={gap_end}"
    return Page(entries(events), earlier if earlier > shown else 0, later)


def entry_id(number: int, event: Event) -> str:
    if isinstance(event, Repair):
        return f"repair-{event.key}"
    if isinstance(event, RepairStep):
        return f"repair-{event.repair}-{entry_id(number, event.event)}"
    if isinstance(event, TerminalCommand):
        return f"terminal-{event.key}"
    if isinstance(event, CallStarted | CallFinished):
        return f"call-{event.key}"
    return f"approval-{event.key}" if isinstance(event, Approval) else f"event-{number}"


def head(thread: Thread) -> str:
    context = {"thread": thread, "rules": thread.rules, "rules_version": crc32(thread.sealed_rules)}
    context |= {"waits": why_waiting(thread), "was_refused": was_refused(thread)}
    context["attention"] = attention_for(thread)
    return render_to_string("threads/_head.html", context)


def live(parts: Sequence[Live]) -> str:
    return render_to_string("threads/_live.html", {"parts": parts}).strip()


def _template(event: Event) -> str:
    name: str = event.type
    if isinstance(event, CallStarted | CallFinished):
        name = _TOOL_TEMPLATES.get(event.tool, "command")
    elif isinstance(event, Approval) and event.pause:
        name = "pause"
    return f"threads/events/{name}.html"
