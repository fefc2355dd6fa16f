"""OpenAI's Responses protocol: encodes requests and reads replies.

Items are stored in this protocol's form, so a request holds their bytes unchanged.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from pydantic import AliasChoices, AliasPath, Field, field_validator, model_validator

from agent_worker.events import LiveKind
from agent_worker.history.items import CALL_REQUIRED, Item, Json, encode
from agent_worker.history.window import RequestConfig
from agent_worker.model.dialects import Dialect, is_claude
from agent_worker.model.errors import classify, cut_short
from agent_worker.model.protocols.turns import CACHE
from agent_worker.model.reply import (
    Lenient,
    LiveText,
    Reply,
    Show,
    Usage,
    broke_off,
    build_reply,
    parse_object,
)

PATH = "responses"
COMPACT_PATH = "responses/compact"
MODELS_QUERY: dict[str, str] = {}
MAX_MCP_TOOLS = 500  # Gemini takes 512 tools in all.
EFFORT_FIELDS = ("reasoning",)

_DELTAS: dict[str, LiveKind] = {
    "response.output_text.delta": "agent_message",
    "response.refusal.delta": "agent_message",
    "response.reasoning_summary_text.delta": "thought",
    "response.reasoning_text.delta": "thought",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def headers(api_key: str) -> dict[str, str]:
    return {}


def signs_thinking(model: str) -> bool:
    return is_claude(model)


def request_config(
    *,
    origin: str,
    dialect: Dialect,
    model: str,
    instructions: str,
    tools: list[Json],
    cache_key: str,
    effort: str = "",
) -> RequestConfig:
    """Returns the config for an agent's steps. The order of its fields is part of the cache key."""
    fields: Json = {
        "model": model,
        "instructions": instructions,
        "tools": tools,
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "store": False,
        "stream": True,
        "prompt_cache_key": cache_key,
        **cache_fields(model),
    }
    reasoning = {"effort": effort} if effort else {}
    if dialect.encrypted_reasoning:
        reasoning["summary"] = "auto"
        fields["include"] = ["reasoning.encrypted_content"]
    if reasoning:
        fields["reasoning"] = reasoning
    return RequestConfig(origin, fields)


def cache_fields(model: str) -> Json:
    """Asks a gateway to cache for Claude, which unlike other models caches only on request."""
    return {"cache_control": CACHE} if is_claude(model) else {}


def question_config(model: str, instructions: str) -> RequestConfig:
    """Returns the config for a single question, which has no tools."""
    fields: Json = {"model": model}
    if instructions:
        fields["instructions"] = instructions
    return RequestConfig("aside", fields | {"store": False, "stream": True})


def summary_config(config: RequestConfig) -> RequestConfig:
    """Returns the config for a request that the model can answer only with text."""
    if is_claude(config.fields["model"]):  # Its thinking is bound to the tools.
        fields = config.fields | {"tool_choice": "none"}
        return replace(config, fields=fields).without("cache_control")
    return config.without("tools", "tool_choice", "parallel_tool_calls")


def compact_config(config: RequestConfig) -> RequestConfig:
    """Returns the config for a request to COMPACT_PATH."""
    unknown = ("store", "stream", "include", "tool_choice", "parallel_tool_calls", "cache_control")
    return config.without(*unknown)


def with_cache_key(config: RequestConfig, cache_key: str) -> RequestConfig:
    return replace(config, fields=config.fields | {"prompt_cache_key": cache_key})


class Encoder:
    def __init__(self, config: RequestConfig) -> None:
        self._fields = config.sent()
        self._head = encode(self._fields)[:-1]
        self._input = bytearray(b',"input":[')
        self._separator = b""
        self._call_required = False

    def extend(self, new: Iterable[Item]) -> None:
        for item in new:
            self._input += self._separator + item.raw
            self._separator = b","
            self._call_required = item.tag == CALL_REQUIRED

    def body(self) -> bytes:
        head = self._head
        if self._call_required and can_require_call(self._fields):
            head = encode(self._fields | {"tool_choice": "required"})[:-1]
        return b"".join((head, self._input, b"]}"))


def can_require_call(fields: Json) -> bool:
    """Says whether a call can be forced in a request. The newer Claudes refuse that."""
    has_choice = fields.get("tools") and fields.get("tool_choice") in ("auto", {"type": "auto"})
    return bool(has_choice) and not is_claude(fields["model"])


class Reader:
    def __init__(self, show: Show) -> None:
        self._live = LiveText(show)
        self._done: list[tuple[int, Json]] = []
        self._calls_begun = 0
        self._damaged = False
        self.usage: Usage | None = None

    def read_event(self, data: str) -> Reply | None:
        fields = parse_object(data)
        if fields is None:
            self._damaged |= "_call" in data
            return None
        kind = fields.get("type")
        if kind == "error" or (kind is None and "error" in fields):
            raise classify(None, fields.get("error") or fields, {})
        if kind in _ENDINGS:
            response = _Event.model_validate(fields).response or _Response()
            self.usage = response.usage
            output = _merge(self._done, response.output)
            lost = self._calls_begun > sum(map(_is_call, output))
            lost |= self._damaged and not response.output and not any(map(_is_call, output))
            return _finish(response, kind.removeprefix("response."), output, lost)
        if kind == "response.output_item.added":
            self._calls_begun += _is_call(fields.get("item"))
        elif kind == "response.output_item.done":
            event = _Event.model_validate(fields)
            index = len(self._done) if event.output_index is None else event.output_index
            if event.item:
                self._done.append((index, event.item))
        elif isinstance(kind, str) and kind in _DELTAS:
            # Deltas are not validated, since they come by the thousand and are only shown.
            part = f"{fields.get('item_id')} {fields.get('summary_index') or 0}"
            self._live.add(part, _DELTAS[kind], str(fields.get("delta") or ""))
        return None

    def finish(self) -> Reply:
        raise broke_off()

    def read_body(self, body: Json) -> Reply | None:
        if not (body.get("error") or "output" in body):
            return None
        response = _Response.model_validate(body)
        self.usage = response.usage
        return _finish(response, "completed", response.output)


class TokenCounts(Lenient, Usage):
    """Reads usage under the names of Responses or of Chat Completions, which gateways mix."""

    input_tokens: int = Field(0, validation_alias=AliasChoices("input_tokens", "prompt_tokens"))
    output_tokens: int = Field(
        0, validation_alias=AliasChoices("output_tokens", "completion_tokens")
    )
    cached_tokens: int | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("input_tokens_details", "cached_tokens"),
            AliasPath("prompt_tokens_details", "cached_tokens"),
            "prompt_cache_hit_tokens",
        ),
    )
    cache_write_tokens: int = Field(
        0,
        validation_alias=AliasChoices(
            AliasPath("input_tokens_details", "cache_write_tokens"),
            AliasPath("prompt_tokens_details", "cache_write_tokens"),
            "cache_creation_input_tokens",
        ),
    )
    total_tokens: int = Field(0, exclude=True)

    @field_validator("cache_write_tokens", mode="before")
    @classmethod
    def _none_written(cls, count: object) -> object:
        return count or 0

    @model_validator(mode="after")
    def _count_thinking(self) -> Self:
        """Adds the thinking that Gemini bills as output, but counts only in the total."""
        if self.input_tokens:
            self.output_tokens = max(self.output_tokens, self.total_tokens - self.input_tokens)
        return self


class _Response(Lenient):
    status: str = "completed"
    output: list[Json] = Field(default_factory=list)
    usage: TokenCounts | None = None
    error: Json | str | None = None
    incomplete_details: Json = Field(default_factory=dict)


class _Event(Lenient):
    output_index: int | None = None
    item: Json | None = None
    response: _Response | None = None


def _finish(response: _Response, status: str, output: list[Json], lost_call: bool = False) -> Reply:
    if status == "failed" or response.error:
        raise classify(None, response.error, {})
    if status == "incomplete" or response.status == "incomplete":
        reason = response.incomplete_details.get("reason", "no reason given")
        raise cut_short(str(reason))
    return build_reply(output, response.usage, lost_call)


def _is_call(item: object) -> bool:
    return isinstance(item, dict) and item.get("type") in ("function_call", "custom_tool_call")


def _merge(done: Sequence[tuple[int, Json]], final: list[Json]) -> list[Json]:
    """Returns the done events' items in order, with any that only the last event lists."""
    streamed = [item for _, item in sorted(done, key=lambda pair: pair[0])]
    if len(final) <= len(streamed):
        return streamed
    by_name = {_name(item): item for item in streamed if _name(item)}
    return [by_name.get(_name(item), item) for item in final]


def _name(item: Json) -> str:
    return str(item.get("call_id") or item.get("id") or "")
