"""A model's reply, and the parts of reading one that are the same in every protocol."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, ValidationError, model_validator

from agent_worker.events import Live, LiveKind
from agent_worker.history import items
from agent_worker.history.items import Item, Json, Message, Reasoning
from agent_worker.lib.nesting import TooDeep, load_json
from agent_worker.lib.text import replace_surrogates
from agent_worker.model.errors import Transient

Show = Callable[[Sequence[Live]], None]

# Each delta shows all the text so far, so past these a reply is shown only once it is whole.
MAX_LIVE_CHARACTERS = 200_000
MAX_LIVE_PARTS = 200
_SURROGATE = re.compile(r"\\u[dD]")


class Lenient(BaseModel):
    """Ignores nulls, which gateways send where the vendor leaves a field out.

    Give a mutable default as a factory, or pydantic makes a deep copy of it for every event.
    """

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class Usage(BaseModel):
    input_tokens: int = 0
    """All of the request, with what the cache read and wrote."""
    output_tokens: int = 0
    cached_tokens: int | None = None
    cache_write_tokens: int = 0


@dataclass
class Reply:
    items: list[Item]
    usage: Usage | None
    seconds: float = 0
    request: bytes = field(default=b"", repr=False)
    """The body of the request that this answers."""
    lost_call: bool = False
    """The model began a call that is not among the items."""

    @property
    def text(self) -> str:
        return "\n\n".join(item.text for item in self.items if isinstance(item, Message))


class LiveText:
    """Collects a stream's deltas, and shows all the text so far after each one."""

    def __init__(self, show: Show) -> None:
        self._show = show
        self._parts: dict[tuple[str, LiveKind], str] = {}
        self._room = MAX_LIVE_CHARACTERS

    def add(self, part: str, kind: LiveKind, delta: str) -> None:
        if self._room > 0:
            parts = self._parts
            parts[part, kind] = parts.get((part, kind), "") + delta
            self._room = self._room - len(delta) if len(parts) < MAX_LIVE_PARTS else 0
            self._show([Live(key[1], text) for key, text in parts.items()])


def broke_off() -> Transient:
    return Transient("The provider's reply broke off before its end.")


def parse_event(data: str) -> Json:
    """Parses an event of a protocol that sends each piece once, so that none may be skipped."""
    fields = parse_object(data)
    if fields is None and data.lstrip().startswith("{"):
        raise Transient("The provider sent a malformed event.")
    return fields or {}


def build_reply(output: Iterable[Json], usage: Usage | None, lost_call: bool = False) -> Reply:
    """Makes a reply from items in their stored form. Raises Transient if one is malformed."""
    try:
        built = [items.build(fields) for fields in output]
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"The provider sent a malformed item ({problem['loc'][0]}: {problem['msg']})."
        raise Transient(cause) from None
    # Reasoning with nothing after it would be rejected in every later request.
    while built and isinstance(built[-1], Reasoning):
        built.pop()
    return Reply(built, usage, lost_call=lost_call)


def parse_object(data: str | bytes) -> Json | None:
    """Returns a JSON object, or None for anything else, such as `[DONE]`."""
    try:
        value = load_json(data)
    except TooDeep as error:
        raise Transient(f"The provider sent {error}.") from None
    except ValueError:
        return None
    if isinstance(data, bytes) or _SURROGATE.search(data):
        value = json.loads(replace_surrogates(json.dumps(value, ensure_ascii=False)))
    return value if isinstance(value, dict) else None
