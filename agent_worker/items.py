"""Responses API items: typed views over the exact bytes that are stored and sent."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]


class Item(BaseModel):
    """Any item. One of a type that has no subclass is replayed as it came."""

    model_config = ConfigDict(frozen=True)

    type: str
    raw: bytes


class Part(BaseModel):
    text: str | None = None
    refusal: str | None = None


def _joined(parts: list[Part], separator: str) -> str:
    return separator.join(part.text or part.refusal or "" for part in parts)


class Message(Item):
    role: str = "assistant"
    content: list[Part] | str = ""

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else _joined(self.content, "")


class Reasoning(Item):
    summary: list[Part] = []
    content: list[Part] = []

    @property
    def text(self) -> str:
        """Open models give their reasoning itself in place of a summary."""
        return _joined(self.summary or self.content, "\n\n")


class Call(Item):
    call_id: str
    name: str
    arguments: str = ""


class Output(Item):
    call_id: str


_CLASSES: dict[str, type[Item]] = {
    "message": Message,
    "reasoning": Reasoning,
    "function_call": Call,
    "custom_tool_call": Call,
    "function_call_output": Output,
    "custom_tool_call_output": Output,
}


def encode(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _typed(fields: Json, raw: bytes) -> Item:
    return _CLASSES.get(str(fields.get("type")), Item).model_validate(fields | {"raw": raw})


def load(raw: bytes) -> Item:
    return _typed(json.loads(raw), raw)


def build(fields: Json) -> Item:
    """An item fit to replay: providers reject nulls, and `status` on reasoning, in their input."""
    if str(fields.get("type")) in _CLASSES:
        fields = {key: value for key, value in fields.items() if value is not None}
    if fields.get("type") == "reasoning":
        fields.pop("status", None)
        fields.setdefault("summary", [])
    return _typed(fields, encode(fields))


def message(role: Literal["user", "developer"], text: str) -> Item:
    content = [{"type": "input_text", "text": text}]
    return build({"type": "message", "role": role, "content": content})


def output(call: Call, text: str) -> Item:
    return build({"type": f"{call.type}_output", "call_id": call.call_id, "output": text})


def portable(items: list[Item]) -> list[Item]:
    """The history without what only its maker can read: reasoning, and the ids tied to it."""
    kept = []
    for item in items:
        fields = json.loads(item.raw)
        if not isinstance(item, Reasoning) and "encrypted_content" not in fields:
            if item.type in _CLASSES:
                fields.pop("id", None)
            kept.append(build(fields))
    return kept
