"""Turns a thread into HTML. The page and the websocket both get theirs here, so they agree."""

from collections.abc import Mapping, Sequence
from typing import TypedDict
from zlib import crc32

from django.template.loader import render_to_string

from agent_worker.events import Approval, CallFinished, CallStarted, Event, Live
from webapp.accounts.models import User
from webapp.threads.listing import listing
from webapp.threads.models import Thread
from webapp.threads.queue import why_waiting
from webapp.threads.record import read_events

EVENTS_A_PAGE = 400
_TOOL_TEMPLATES = {"apply_patch": "patch", "update_plan": "plan"}


class Entry(TypedDict):
    id: str
    html: str


def entries(events: Sequence[tuple[int, Event]]) -> list[Entry]:
    """An entry takes the place of an earlier one with its id, here as in the browser."""
    latest = {_entry_id(number, event): (number, event) for number, event in events}
    return [
        Entry(
            id=name,
            html=render_to_string(_template(event), {"id": name, "number": number, "event": event}),
        )
        for name, (number, event) in latest.items()
    ]


def page(thread: Thread, last: int) -> dict[str, object]:
    """The entries up to event `last`, and the number at which earlier ones end."""
    earlier = max(0, last - EVENTS_A_PAGE)
    events = read_events(thread, earlier, last - earlier)
    if last < thread.last_event:
        # What ends on a later page stands there.
        later = {_entry_id(*each) for each in read_events(thread, last, EVENTS_A_PAGE)}
        events = [each for each in events if _entry_id(*each) not in later]
    return {"entries": entries(events), "earlier": earlier}


def _entry_id(number: int, event: Event) -> str:
    if isinstance(event, CallStarted | CallFinished):
        return f"call-{event.key}"
    return f"approval-{event.key}" if isinstance(event, Approval) else f"event-{number}"


def head(thread: Thread) -> str:
    context = {"thread": thread, "rules": thread.rules, "rules_version": crc32(thread.sealed_rules)}
    context["waits"] = why_waiting(thread)
    return render_to_string("threads/_head.html", context)


def live(parts: Sequence[Live]) -> str:
    return render_to_string("threads/_live.html", {"parts": parts}).strip()


def task_list(user: User, team_id: int, query: Mapping[str, str]) -> str:
    context = {"list": listing(user, team_id, query), "user_id": user.pk}
    return render_to_string("threads/_list.html", context)


def _template(event: Event) -> str:
    name: str = event.type
    if isinstance(event, CallStarted | CallFinished):
        name = _TOOL_TEMPLATES.get(event.tool, "command")
    return f"threads/events/{name}.html"
