"""A window: the items that the model sees, and the request that carries them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from agent_worker.items import Call, Item, Json, Message, Output, encode


@dataclass(frozen=True)
class Setup:
    """All of a request but its input. `origin` names the provider, whose blobs only it can read."""

    origin: str
    fields: Json

    @classmethod
    def create(
        cls, *, origin: str, model: str, instructions: str, tools: list[Json], cache_key: str
    ) -> "Setup":
        fields = {
            "model": model,
            "instructions": instructions,
            "tools": tools,
            "tool_choice": "auto",
            "reasoning": {"summary": "auto"},
            "include": ["reasoning.encrypted_content"],
            "store": False,
            "stream": True,
            "prompt_cache_key": cache_key,
        }
        return cls(origin, fields)

    @classmethod
    def load(cls, raw: bytes) -> "Setup":
        return cls(**json.loads(raw))

    def dump(self) -> bytes:
        return encode({"origin": self.origin, "fields": self.fields})

    def without(self, field: str) -> "Setup":
        return Setup(self.origin, {k: v for k, v in self.fields.items() if k != field})

    def same_model(self, other: "Setup") -> bool:
        return (self.origin, self.fields["model"]) == (other.origin, other.fields["model"])

    def change_from(self, old: "Setup") -> str | None:
        """Why a window made with `old` cannot go on under this setup, if it cannot."""
        if not self.same_model(old):
            return "model changed"
        changed = (f for f in ("tools", "instructions") if self.fields[f] != old.fields[f])
        return next((f"{field} changed" for field in changed), None)


class Window:
    """Only grows, so that each request extends the one before and the prompt cache holds."""

    def __init__(
        self, number: int, setup: Setup, items: Iterable[Item] = (), started: Iterable[int] = ()
    ) -> None:
        self.number = number
        self.setup = setup
        self.items: list[Item] = []
        self.started = set(started)
        """Positions of the calls that an earlier claim began."""
        self.open_calls: dict[int, Call] = {}
        """The calls that have no output yet, by position."""
        self._request = bytearray(encode(setup.fields)[:-1] + b',"input":[')
        self.extend(items)

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            if isinstance(item, Call):
                self.open_calls[len(self.items)] = item
            elif isinstance(item, Output):
                # By position: some servers give every call the same id.
                answered = (p for p, c in self.open_calls.items() if c.call_id == item.call_id)
                del self.open_calls[next(answered)]
            self._request += b"," + item.raw if self.items else item.raw
            self.items.append(item)

    def request(self) -> bytes:
        return b"".join((self._request, b"]}"))

    @property
    def answer(self) -> str | None:
        """The model's last word, unless something has come since that it must respond to."""
        for item in reversed(self.items):
            if isinstance(item, Message):
                return item.text if item.role == "assistant" else None
            if isinstance(item, Call | Output):
                break
        return None
