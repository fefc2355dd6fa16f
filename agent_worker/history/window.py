"""A window: the items that the model sees, and the settings that they are sent with."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from agent_worker.history import items
from agent_worker.history.items import Call, Compaction, Item, Json, Message, Output, encode


def tool_name(tool: Json) -> str:
    """Returns a tool's name, or the type of one that the provider runs."""
    return str(tool.get("name") or tool["type"])


@dataclass(frozen=True)
class RequestConfig:
    """The settings that every request of a window shares. They are stored with the window."""

    origin: str
    """Names the provider, whose encrypted items only it can read."""
    fields: Json
    rejected: list[str] = field(default_factory=list)
    """The fields that this model has turned down, or their parts, such as `tools.NAME`."""
    protocol: str = "responses"
    """The wire protocol that `fields` are for."""

    @classmethod
    def load(cls, raw: bytes) -> "RequestConfig":
        return cls(**json.loads(raw))

    def dump(self) -> bytes:
        return encode(asdict(self))

    @property
    def tools(self) -> list[Json]:
        return list(self.fields.get("tools", []))

    def sent(self) -> Json:
        """Returns the fields without what has been rejected."""
        sent = {name: value for name, value in self.fields.items() if name not in self.rejected}
        for name, _, part in (each.partition(".") for each in self.rejected):
            if isinstance(whole := sent.get(name), list):
                sent[name] = [tool for tool in whole if tool_name(tool) != part]
            elif isinstance(whole, dict):
                sent[name] = {key: value for key, value in whole.items() if key != part}
                if not sent[name]:
                    del sent[name]
        return sent

    def still_rejected(self, new: "RequestConfig") -> list[str]:
        """Returns what was rejected, except in fields that `new` changes and so may have fixed."""
        same = [name for name, value in self.fields.items() if new.fields.get(name) == value]
        return [each for each in self.rejected if each.partition(".")[0] in same]

    def without(self, *names: str) -> "RequestConfig":
        return replace(self, rejected=[*self.rejected, *names])

    def same_provider(self, other: "RequestConfig") -> bool:
        return (self.origin, self.protocol) == (other.origin, other.protocol)

    def same_model(self, other: "RequestConfig") -> bool:
        return self.same_provider(other) and self.fields["model"] == other.fields["model"]


class Window:
    """Holds items. It only grows, so each request extends the last and the prompt cache holds.

    What a step needs to know is updated as items arrive, so a step's cost does not grow.
    """

    def __init__(self, number: int, config: RequestConfig, history: Iterable[Item] = ()) -> None:
        self.number = number
        self.config = config
        self.items: list[Item] = []
        self.started: set[int] = set()
        """Positions of the calls that an earlier claim began."""
        self.open_calls: dict[int, Call] = {}
        """The calls that have no output yet, by position."""
        self.call_ids: set[str] = set()
        self.latest: dict[str, Item] = {}
        """The last item with each tag."""
        self.open_requests: list[Item] = []
        """What people have asked since the model last answered."""
        self.plan: Sequence[Item] = ()
        """The call that set the current plan, and its output."""
        self.streamed_compaction: int | None = None
        """The position of a compaction item that a reply brought."""
        self._estimates = [len(encode(config.sent())) // items.BYTES_PER_TOKEN]
        self._correction = 0
        self.extend(history)

    def extend(self, new: Iterable[Item]) -> None:
        for item in new:
            self._note(item)
            self._estimates.append(self._estimates[-1] + item.tokens())
            self.items.append(item)

    def measured(self, length: int, tokens: int) -> None:
        """Records the provider's token count for the request with the first `length` items.

        The count of a reply that searched is no measure: it has the window once for each search.
        """
        if not any(isinstance(item, items.WebSearchCall) for item in self.items[length:]):
            self._correction = tokens - self._estimates[length]

    @property
    def tokens(self) -> int:
        """Returns the provider's last count, plus an estimate for the items added since."""
        return self._estimates[-1] + self._correction

    @property
    def answer(self) -> str:
        last = self.latest.get(items.ANSWER)
        return last.text if isinstance(last, Message) else ""

    @property
    def last_request(self) -> list[Item]:
        """Returns the newest open request, with the skills that it brought."""
        for position in reversed(range(len(self.open_requests))):
            item = self.open_requests[position]
            if not (isinstance(item, Message) and item.text.startswith("<skill>")):
                return self.open_requests[position:]
        return self.open_requests

    def _note(self, item: Item) -> None:
        self.latest[item.tag] = item
        if isinstance(item, Call):
            self.open_calls[len(self.items)] = item
            self.call_ids.add(item.call_id)
        elif isinstance(item, Output):
            # The first open call with this id is meant: some servers give all calls one id.
            answered = (p for p, c in self.open_calls.items() if c.call_id == item.call_id)
            call = self.open_calls.pop(next(answered, -1), None)
            self.plan = (call, item) if call and item.tag == items.PLAN else self.plan
        elif isinstance(item, Compaction) and item.tag != items.HANDOFF:
            self.streamed_compaction = len(self.items)
        elif item.tag == items.REQUEST:
            self.open_requests.append(item)
        elif item.tag == items.ANSWER:
            self.open_requests = []
