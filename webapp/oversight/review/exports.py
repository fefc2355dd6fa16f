"""A thread as JSON Lines and as Markdown, and threads as rows."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from agent_worker import events
from webapp.forges.reviewing import fenced
from webapp.lib.downloads import in_batches
from webapp.oversight.review.model_requests import steps_of
from webapp.reviews.models import findings_of
from webapp.threads.attachments import attachments_of
from webapp.threads.models import Thread
from webapp.threads.windows import load_config

COLUMNS = (
    *("id", "title", "person", "repository", "model", "status", "created_at", "erased_at", "zdr"),
    *("input_tokens", "cached_tokens", "output_tokens", "cost", "pull_request", "flags", "review"),
    *("outcome", "cache_write_tokens", "task", "attempt", "picked"),
)
_STEP_FIELDS = (
    *("created_at", "window", "length", "cause", "seconds"),
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "cut_short"),
)


def facts(thread: Thread) -> dict[str, Any]:
    return {
        "id": str(thread.pk),
        "title": "" if thread.erased_at else thread.title,
        "person": thread.created_by.email,
        "repository": thread.repository.name,
        "model": thread.model.name,
        "status": thread.status,
        "created_at": thread.created_at.isoformat(timespec="seconds"),
        "erased_at": thread.erased_at and thread.erased_at.isoformat(timespec="seconds"),
        "zdr": thread.zdr,
        "input_tokens": thread.input_tokens,
        "cached_tokens": thread.cached_tokens,
        "cache_write_tokens": thread.cache_write_tokens,
        "output_tokens": thread.output_tokens,
        "cost": f"{thread.cost:.6f}",
        "pull_request": thread.pull_state,
        "flags": thread.flags,
        "review": thread.review.state if hasattr(thread, "review") else "",
        "outcome": thread.outcome.value,
        "task": str(thread.task_id),
        "attempt": thread.attempt or None,
        "picked": not thread.unpicked if thread.attempt else None,
    }


def thread_rows(threads: Iterable[Thread]) -> Iterator[list[object]]:
    yield list(COLUMNS)
    for thread in threads:
        row = facts(thread) | {"flags": " ".join(thread.flags)}
        yield [row[name] for name in COLUMNS]


def json_lines(thread: Thread) -> Iterator[str]:
    for kind, fields in _records(thread):
        yield json.dumps({"record": kind} | fields, cls=DjangoJSONEncoder) + "\n"


def _records(thread: Thread) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "thread", facts(thread)
    for number, step in enumerate(in_batches(steps_of(thread), "pk"), 1):
        fields = {"number": number, "model": step.model.name, "cost": f"{step.cost:.8f}"}
        if step.request_file and not thread.erased_at:
            fields["request"] = json.loads(thread.read_file(step.request_file))
        yield "step", fields | {name: getattr(step, name) for name in _STEP_FIELDS}
    if thread.erased_at:
        return
    for row in in_batches(thread.events.all(), "number"):
        event = json.loads(thread.key.open(row.sealed_body))
        yield "event", {"number": row.number, "created_at": row.created_at, "event": event}
    yield from (("attachment", _with_content(thread, each)) for each in attachments_of(thread))
    for window in in_batches(thread.windows.all(), "number"):
        config = load_config(thread, window)
        fields = {"number": window.number, "cause": window.cause, "protocol": config.protocol}
        yield "window", fields | {"request": config.sent()}
        for row in in_batches(thread.items.filter(window=window.number), "position"):
            item = json.loads(thread.key.open(row.sealed_json))
            fields = {"window": row.window, "position": row.position, "tag": row.tag}
            yield "item", fields | {"item": item}
    for finding in findings_of(thread):
        yield "finding", finding.model_dump()
    for flag in thread.raised_flags.order_by("pk"):
        yield (
            "flag",
            {name: getattr(flag, name) for name in ("rule", "event", "detail", "approved")},
        )
    for note in thread.notes.select_related("author").order_by("pk"):
        fields = {"event": note.event, "author": note.author.email, "text": note.text}
        yield "note", fields | {"created_at": note.created_at}


def _with_content(thread: Thread, attachment: events.Attachment) -> dict[str, Any]:
    content = base64.b64encode(thread.read_file(attachment.id)).decode()
    return {"id": attachment.id, "name": attachment.name, "base64": content}


def markdown(thread: Thread) -> Iterator[str]:
    """Exports a thread as Markdown. Its content is fenced, so a viewer runs and fetches nothing."""
    about = facts(thread) | {"flags": ", ".join(thread.flags)}
    yield f"# {_plain(about.pop('title') or 'Erased task')}\n\n"
    for name, value in about.items():
        yield f"- {name.replace('_', ' ')}: {_plain(str(value))}\n" if value else ""
    if thread.erased_at:
        return
    remarks: dict[int | None, str] = {}
    for flag in thread.raised_flags.order_by("pk"):
        text = f"\n> **Flag: {flag.get_rule_display()}.** {_plain(flag.detail)}\n"
        remarks[flag.event] = remarks.get(flag.event, "") + text
    for note in thread.notes.select_related("author").order_by("pk"):
        text = f"\n> **Note by {_plain(note.author.display_name)}.** {_plain(note.text)}\n"
        remarks[note.event] = remarks.get(note.event, "") + text
    yield remarks.get(None, "")
    for row in in_batches(thread.events.all(), "number"):
        event = events.load(thread.key.open(row.sealed_body))
        call = event.event if isinstance(event, events.RepairStep) else event
        if not isinstance(call, events.CallStarted):  # A call's end repeats its start.
            heading, *texts = _section(event)
            yield f"\n## {row.number}. {_plain(heading)} ({row.created_at:%Y-%m-%d %H:%M:%S} UTC)\n"
            yield from (_fenced(text) for text in texts if text)
        yield remarks.get(row.number, "")
    for each in findings_of(thread):
        yield f"\n## Finding {each.number} ({each.label}, {each.state}): {_plain(each.title)}\n"
        texts = [each.place, each.why, each.suggestion or "", each.evidence, each.resolution]
        yield from (_fenced(text) for text in texts if text)


def _section(event: events.Event) -> tuple[str, ...]:
    """Returns an event's heading, and the texts under it."""
    match event:
        case events.UserMessage():
            return event.author, event.text, "\n".join(f"[image {name}]" for name in event.images)
        case events.AgentMessage() | events.Thought() | events.Notice():
            names = {"agent_message": "Agent", "thought": "Reasoning", "notice": "Notice"}
            attached = event.attachments if isinstance(event, events.AgentMessage) else []
            files = (f"[attachment {each.name}: {each.problem or each.id}]" for each in attached)
            return names[event.type], event.text, "\n".join(files)
        case events.CallFinished() | events.TerminalCommand():
            return _command_section(event)
        case events.Approval():
            return _approval_section(event)
        case events.HostSeen():
            return "Connected" if event.allowed else "Blocked", event.host, event.reason
        case events.InstructionsRead():
            return "Instructions", "\n".join(f"{each.path}: {each.remark}" for each in event.files)
        case events.Repair() | events.RepairStep():
            return _repair_section(event)
        case events.Compacted():
            return f"Compacted to {event.tokens_after:,} tokens", event.summary
        case events.TurnEnded():
            return f"Turn {event.status}", str(event.seen or event.error)
    fields = event.model_dump(exclude={"type"})
    return event.type.replace("_", " ").capitalize(), *map(str, fields.values())


def _command_section(event: events.CallFinished | events.TerminalCommand) -> tuple[str, ...]:
    ending = event.outcome if event.exit_code is None else f"exit {event.exit_code}"
    if isinstance(event, events.TerminalCommand):
        entered = "\n".join(f"[entered] {line}" for line in event.entered)
        heading = f"{event.author} in the terminal, {ending or 'started'}"
        return heading, event.title, entered, event.output
    plan = "\n".join(f"[{each.status}] {each.step}" for each in event.plan)
    return f"{event.tool}, {ending}", event.patch or plan or event.title, event.output


def _repair_section(event: events.Repair | events.RepairStep) -> tuple[str, ...]:
    if isinstance(event, events.Repair):
        return "Setup repair", event.summary
    heading, *texts = _section(event.event)
    return f"Setup repair: {heading}", *texts


def _approval_section(event: events.Approval) -> tuple[str, ...]:
    if event.pause:
        heading = f"Continued by {event.decided_by}" if event.decision == "once" else "Paused"
        return heading, event.title
    verdict = f"{event.decision}, by {event.decided_by}" if event.decision else "asked for"
    return f"Approval: {verdict}", event.patch or event.title, event.message or event.reason


def _fenced(text: str) -> str:
    return "\n" + fenced(f"{text.rstrip()}\n", "text") + "\n"


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&#|~])", r"\\\1", " ".join(text.split()))
