"""The wire protocols. To add one, write a module that fits WireProtocol and list it here."""

from collections.abc import Callable, Iterable
from typing import Protocol

from agent_worker.history.items import Item, Json
from agent_worker.history.window import RequestConfig, Window
from agent_worker.model.dialects import Dialect
from agent_worker.model.protocols import chat, messages, responses
from agent_worker.model.reply import Reply, Show, Usage


class RequestEncoder(Protocol):
    """Builds a request's body as items arrive, so that no step encodes an earlier item again.

    The same config and items must always give the same bytes: the prompt cache depends on
    that, and so does showing a reviewer what was sent.
    """

    def extend(self, new: Iterable[Item]) -> None: ...

    def body(self) -> bytes: ...


class ReplyReader(Protocol):
    """Reads one reply into items. Raises ProviderError if the provider reports a failure."""

    usage: Usage | None
    """What the provider has counted so far. It is charged even if the reply never ends."""

    def read_event(self, data: str) -> Reply | None:
        """Reads the data of a server-sent event, and returns the reply if that was the last."""

    def finish(self) -> Reply:
        """Returns the reply of a stream that has ended. Raises Transient if it is not whole."""

    def read_body(self, body: Json) -> Reply | None:
        """Reads a reply that was not streamed. Returns None if the body is no reply at all."""


class WireProtocol(Protocol):
    """What a protocol's module defines. `responses` says what each config is for."""

    PATH: str
    COMPACT_PATH: str
    """Empty if the protocol has no remote compaction."""
    MODELS_QUERY: dict[str, str]
    """What to add to the request for the list of models."""
    MAX_MCP_TOOLS: int
    """How many tools a request has room for beside the agent's own."""

    @property
    def EFFORT_FIELDS(self) -> tuple[str, ...]:  # noqa: N802
        """Names the fields of a config that carry the reasoning effort."""

    @property
    def Encoder(self) -> Callable[[RequestConfig], RequestEncoder]: ...  # noqa: N802

    @property
    def Reader(self) -> Callable[[Show], ReplyReader]: ...  # noqa: N802

    def headers(self, api_key: str) -> dict[str, str]:
        """Returns the headers that each request needs beside the dialect's own for the key."""

    def signs_thinking(self, model: str) -> bool:
        """Says whether the model's thinking is valid only after the very items that led to it."""

    def request_config(
        self,
        *,
        origin: str,
        dialect: Dialect,
        model: str,
        instructions: str,
        tools: list[Json],
        cache_key: str,
        effort: str = "",
    ) -> RequestConfig: ...

    def question_config(self, model: str, instructions: str) -> RequestConfig: ...

    def summary_config(self, config: RequestConfig) -> RequestConfig: ...

    def compact_config(self, config: RequestConfig) -> RequestConfig: ...

    def with_cache_key(self, config: RequestConfig, cache_key: str) -> RequestConfig: ...


PROTOCOLS: dict[str, WireProtocol] = {"responses": responses, "messages": messages, "chat": chat}


def change_between(old: RequestConfig, new: RequestConfig) -> str | None:
    """Returns why a window made with `old` cannot continue under `new`, or None."""
    if not new.same_model(old):
        return "model changed"
    effort = dict.fromkeys(PROTOCOLS[new.protocol].EFFORT_FIELDS, "reasoning effort")
    words = {"tools": "tools", "instructions": "instructions", **effort, "cache_control": "caching"}
    changed = (words[name] for name in words if new.fields.get(name) != old.fields.get(name))
    return next((f"{each} changed" for each in changed), None)


def encode_request(window: Window) -> bytes:
    """Returns the body of the request that carries all of a window."""
    encoder = PROTOCOLS[window.config.protocol].Encoder(window.config)
    encoder.extend(window.items)
    return encoder.body()
