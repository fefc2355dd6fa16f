"""What the model saw: the request of a step, rebuilt from what was stored."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.http import Http404

from agent_worker.history.items import Json
from agent_worker.history.window import tool_name
from agent_worker.model.protocols import encode_request
from agent_worker.model.protocols.decoding import Entry, decode, protocol_of
from webapp.threads.models import Step, Thread
from webapp.threads.windows import load_window

LARGEST_NUMBER = 2**31 - 1


class Part(NamedTuple):
    """One item of a request's input, for people to read."""

    position: int
    kind: str
    label: str
    text: str
    raw: str


@dataclass
class Readable:
    settings: dict[str, str]
    instructions: str
    tools: list[tuple[str, str]]
    input: list[Entry]


def steps_of(thread: Thread) -> QuerySet[Step]:
    return Step.objects.filter(turn__thread=thread).select_related("model").order_by("pk")


def numbered_step(thread: Thread, number: int) -> Step:
    if 1 <= number <= LARGEST_NUMBER:
        for step in steps_of(thread)[number - 1 : number]:
            return step
    raise Http404("This task has no such request.")


def rebuild(thread: Thread, step: Step) -> bytes:
    """Returns the exact bytes that a step sent, using the code that made them then."""
    if step.request_file:
        return thread.read_file(step.request_file)
    return encode_request(load_window(thread, thread.windows.get(number=step.window), step.length))


def already_seen(thread: Thread, step: Step) -> int:
    """Counts the parts that the previous request had too."""
    if step.request_file:
        return 0
    before = steps_of(thread).filter(pk__lt=step.pk, window=step.window, request_file="").last()
    return len(readable(rebuild(thread, before)).input) if before else 0


def readable(request: bytes) -> Readable:
    fields = json.loads(request)
    sent = decode(fields, protocol_of(fields))
    tools = [(tool_name(tool.item), _pretty(tool.sent)) for tool in sent.tools]
    settings = {name: json.dumps(each, ensure_ascii=False) for name, each in sent.settings.items()}
    return Readable(settings, sent.instructions, tools, sent.history)


def part(position: int, entry: Entry) -> Part:
    item = entry.item
    kind = str(item.get("type"))
    if kind == "message":
        kind = str(item.get("role", "assistant"))
        label, text = kind.capitalize(), _text(item.get("content"))
    elif kind == "reasoning":
        label, text = "Reasoning", _text(item.get("summary") or item.get("content"))
    elif kind.endswith("_call_output"):
        kind, label, text = "output", "Output", _text(item.get("output"))
    elif "name" in item:
        kind, label = "call", f"Call to {item['name']}"
        text = _text(item.get("arguments") or item.get("input"))
    else:
        kind, label, text = "other", kind.replace("_", " ").capitalize(), ""
    if not text and item.get("encrypted_content"):
        text = "[Encrypted. Only the provider can read it.]"
    return Part(position, kind, label, _encodable(text), _pretty(entry.sent))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, dict):
        image = "[An image]" if "image_url" in content else ""
        return str(content.get("text") or content.get("refusal") or image)
    return str(content or "")


def _pretty(value: Json) -> str:
    return _encodable(json.dumps(value, indent=2, ensure_ascii=False))


def _encodable(text: str) -> str:
    """Escapes lone surrogates, which JSON can hold and a page cannot."""
    return text.encode(errors="backslashreplace").decode()
