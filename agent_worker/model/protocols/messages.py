"""Anthropic's Messages protocol: encodes requests and reads replies.

A thinking block is stored as a reasoning item, with its signature as the encrypted content.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from pydantic import ConfigDict, Field

from agent_worker.events import LiveKind
from agent_worker.history.items import NATIVE, Call, Item, Json, Message, Output, Reasoning
from agent_worker.history.translation import BROKEN_ARGUMENTS
from agent_worker.history.window import RequestConfig
from agent_worker.model.dialects import Dialect, is_claude
from agent_worker.model.errors import Transient, classify, cut_short
from agent_worker.model.protocols.responses import can_require_call
from agent_worker.model.protocols.turns import (
    CACHE,
    NO_TEXT,
    TurnEncoder,
    assistant_message,
    function_of,
    parts_of,
)
from agent_worker.model.reply import (
    Lenient,
    LiveText,
    Reply,
    Show,
    Usage,
    broke_off,
    build_reply,
    parse_event,
    parse_object,
)

PATH = "messages"
COMPACT_PATH = ""
MODELS_QUERY = {"limit": "1000"}  # Its pages have 20 models by default.
MAX_MCP_TOOLS = 500
EFFORT_FIELDS = ("thinking", "output_config")
# Anthropic keeps old versions working, and not every gateway or cloud has the newer one.
VERSION = "2023-06-01"

# The protocol requires a limit. This one is for a local server, or one that refused a higher one.
MODEST_MAX_TOKENS = 8192
_WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
# Up to 4.5, Claude thinks within a budget of tokens. Later models decide for themselves.
_TAKES_BUDGET = re.compile(r"claude-(3|[a-z]+-4(?![.-][6-9]))")
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_000, "xhigh": 24_000, "max": 24_000}
_FINISHED = ("end_turn", "tool_use", "stop_sequence", "pause_turn")
_DELTAS: dict[str, tuple[str, LiveKind | None]] = {
    "text_delta": ("text", "agent_message"),
    "thinking_delta": ("thinking", "thought"),
    "signature_delta": ("signature", None),
    "input_json_delta": ("partial_json", None),
}


def headers(api_key: str) -> dict[str, str]:
    # Gateways read the key either here or in `Authorization`.
    return {"anthropic-version": VERSION} | ({"x-api-key": api_key} if api_key else {})


def signs_thinking(model: str) -> bool:
    return True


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
    fields: Json = {
        "model": model,
        "max_tokens": MODEST_MAX_TOKENS if dialect.self_hosted else 32_000,
        "instructions": instructions,
        "tools": tools,
        "tool_choice": {"type": "auto"},
        # At the top, this breakpoint follows the request's end, and no earlier byte has to change.
        "cache_control": CACHE,
        "stream": True,
    }
    return RequestConfig(origin, fields | _thinking(model.lower(), effort), protocol="messages")


def _thinking(model: str, effort: str) -> Json:
    """Returns the fields for an effort. The newest models cannot stop thinking, only do less."""
    level = "low" if effort in ("none", "minimal") else effort
    if _TAKES_BUDGET.search(model):
        if effort == "none" or level not in _BUDGETS:
            return {}
        budget = {"type": "enabled", "budget_tokens": _BUDGETS[level]}
        return {"max_tokens": 32_000, "thinking": budget}
    fields: Json = {"output_config": {"effort": level}} if level else {}
    if is_claude(model):
        fields |= {"max_tokens": 64_000, "thinking": {"type": "adaptive", "display": "summarized"}}
    return fields


def question_config(model: str, instructions: str) -> RequestConfig:
    fields = {"model": model, "instructions": instructions, "stream": True}
    return RequestConfig("aside", fields, protocol="messages")


def summary_config(config: RequestConfig) -> RequestConfig:
    """Keeps the tools, to which thinking is bound. No later request could read a cache write."""
    fields = config.fields | {"tool_choice": {"type": "none"}}
    return replace(config, fields=fields).without("cache_control")


def compact_config(config: RequestConfig) -> RequestConfig:
    return config


def with_cache_key(config: RequestConfig, cache_key: str) -> RequestConfig:
    return config


class Encoder(TurnEncoder):
    def head(self, *, call_required: bool) -> Json:
        fields = self._config.sent()
        fields.setdefault("max_tokens", MODEST_MAX_TOKENS)
        if instructions := fields.pop("instructions", ""):
            # This breakpoint outlives a compaction, and is shared with other tasks.
            mark = {"cache_control": CACHE} if "cache_control" in fields else {}
            fields["system"] = [{"type": "text", "text": instructions} | mark]
        if tools := fields.pop("tools", []):
            fields["tools"] = [_tool(tool) for tool in tools]
        else:
            fields.pop("tool_choice", None)
        if call_required and can_require_call(fields):
            fields["tool_choice"] = {"type": "any"}
        return fields | {"messages": []}

    def model_turn(self, run: list[Item]) -> list[Json]:
        blocks = [block for item in run for block in _model_blocks(item)]
        if not blocks or blocks[-1]["type"].endswith("thinking"):
            blocks.append({"type": "text", "text": NO_TEXT})
        return [{"role": "assistant", "content": blocks}]

    def user_turn(self, run: list[Item]) -> list[Json]:
        """Returns one message, with the tools' results first. Developers speak as the user."""
        blocks = [_result(item) for item in run if isinstance(item, Output)]
        blocks += [block for item in run if isinstance(item, Message) for block in _content(item)]
        return [{"role": "user", "content": blocks}]


def _tool(tool: Json) -> Json:
    if tool["type"] == "web_search":
        return _WEB_SEARCH
    function = function_of(tool)
    function["input_schema"] = function.pop("parameters")
    return function


def _model_blocks(item: Item) -> list[Json]:
    fields = item.fields()
    if NATIVE in fields:
        return list(fields[NATIVE])
    if isinstance(item, Reasoning):
        signature = fields.get("encrypted_content", "")
        return [{"type": "thinking", "thinking": item.text, "signature": signature}]
    if isinstance(item, Call):
        arguments = parse_object(item.arguments or "{}")
        if arguments is None:
            arguments = {BROKEN_ARGUMENTS: item.arguments}
        call = {"type": "tool_use", "id": item.call_id, "name": item.name}
        return [call | {"input": arguments}]
    if isinstance(item, Message) and item.text.strip():
        return [{"type": "text", "text": item.text}]
    return []


def _result(output: Output) -> Json:
    return {"type": "tool_result", "tool_use_id": output.call_id, "content": _content(output)}


def _content(item: Item) -> list[Json]:
    return [_block(part) for part in parts_of(item) or [{"text": NO_TEXT}]]


def _block(part: Json) -> Json:
    if "image_url" not in part:
        return {"type": "text", "text": part["text"]}
    media_type, _, data = part["image_url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


class _Usage(Lenient):
    input_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int = 0
    output_tokens: int = 0

    def total(self) -> Usage:
        """Adds up the input, from which this protocol leaves out what the cache read or wrote."""
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        return Usage(
            input_tokens=self.input_tokens + (read or 0) + written,
            output_tokens=self.output_tokens,
            cached_tokens=read,
            cache_write_tokens=written,
        )


class _Block(Lenient):
    model_config = ConfigDict(extra="allow")

    type: str
    id: str = ""
    tool_use_id: str = ""
    name: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    citations: list[Json] = Field(default_factory=list)
    input: object = Field(default_factory=dict)
    partial_json: str = ""

    @property
    def arguments(self) -> str:
        return self.partial_json or json.dumps(self.input)

    def whole(self) -> Json:
        """Returns the block as a reply that was not streamed would have it."""
        fields = self.model_dump(exclude_unset=True, exclude={"partial_json"})
        if self.partial_json:
            fields["input"] = parse_object(self.partial_json) or {}
        return fields


class _Message(Lenient):
    content: list[_Block] = Field(default_factory=list)
    stop_reason: str = ""
    stop_details: Json = Field(default_factory=dict)
    usage: _Usage | None = None


class _Event(Lenient):
    index: int = 0
    content_block: _Block | None = None
    message: _Message | None = None
    delta: _Message | None = None
    usage: _Usage | None = None


class Reader:
    def __init__(self, show: Show) -> None:
        self._live = LiveText(show)
        self._blocks: dict[str, _Block] = {}
        self._pieces: dict[tuple[str, str], list[str]] = {}
        self._ending = _Message()
        self._counts: dict[str, int] = {}
        self.usage: Usage | None = None

    def read_event(self, data: str) -> Reply | None:
        fields = parse_event(data)
        kind = fields.get("type")
        if kind == "content_block_delta" and fields.get("delta") is not None:
            self._add_delta(str(fields.get("index") or 0), fields.get("delta"))
        elif kind == "error" or fields.get("error"):
            raise classify(None, fields, {})
        elif kind == "content_block_start":
            event = _Event.model_validate(fields)
            if event.content_block:
                self._blocks[str(event.index)] = event.content_block
        elif kind == "message_start":
            if message := _Event.model_validate(fields).message:
                self._count(message.usage)
        elif kind == "message_delta":
            event = _Event.model_validate(fields)
            self._count(event.usage)
            if event.delta and event.delta.stop_reason:
                self._ending = event.delta
        elif kind == "message_stop":
            return self.finish()
        return None

    def read_body(self, body: Json) -> Reply | None:
        if body.get("error"):
            raise classify(None, body, {})
        if not isinstance(body.get("content"), list):
            return None
        message = _Message.model_validate(body)
        self._count(message.usage)
        return _reply(message.content, message, self.usage)

    def finish(self) -> Reply:
        if not self._ending.stop_reason:
            raise broke_off()
        for (index, name), pieces in self._pieces.items():
            block = self._blocks[index]
            setattr(block, name, getattr(block, name) + "".join(pieces))
        return _reply(list(self._blocks.values()), self._ending, self.usage)

    def _add_delta(self, index: str, delta: object) -> None:
        if not isinstance(delta, dict) or index not in self._blocks:
            raise Transient("The provider sent a malformed event.")
        if isinstance(citation := delta.get("citation"), dict):
            self._blocks[index].citations = [*self._blocks[index].citations, citation]
        elif (kind := str(delta.get("type"))) in _DELTAS:
            name, shown_as = _DELTAS[kind]
            piece = str(delta.get(name) or "")
            self._pieces.setdefault((index, name), []).append(piece)
            if shown_as:
                self._live.add(index, shown_as, piece)

    def _count(self, usage: _Usage | None) -> None:
        """Takes newer counts. Each is a total so far, and gateways send 0 for one not known."""
        for name in usage.model_fields_set if usage else ():
            self._counts[name] = getattr(usage, name) or self._counts.get(name, 0)
        if self._counts:
            self.usage = _Usage.model_validate(self._counts).total()


def _reply(blocks: list[_Block], ending: _Message, usage: Usage | None) -> Reply:
    if ending.stop_reason and ending.stop_reason not in _FINISHED:
        explanation = str(ending.stop_details.get("explanation") or "")
        raise cut_short(ending.stop_reason, explanation)
    output = list(_items(blocks))
    if ending.stop_reason == "pause_turn":  # The server broke off a long series of searches.
        output = [i | {"phase": "commentary"} if i["type"] == "message" else i for i in output]
    has_call = any(block.type == "tool_use" for block in blocks)
    return build_reply(output, usage, ending.stop_reason == "tool_use" and not has_call)


def _items(blocks: list[_Block]) -> Iterator[Json]:
    # A server's call that has no result would be refused as soon as a user's message followed.
    answered = {block.tool_use_id for block in blocks}
    kept = [block for block in blocks if block.type != "server_tool_use" or block.id in answered]
    for is_text, run in groupby(kept, lambda block: block.type == "text"):
        if is_text:
            yield _message(list(run))
        else:
            yield from map(_item, run)


def _message(blocks: list[_Block]) -> Json:
    """Joins text blocks, since each citation cuts an answer in two."""
    message = assistant_message("".join(block.text for block in blocks))
    if len(blocks) > 1 or blocks[0].citations:
        message[NATIVE] = [block.whole() for block in blocks if block.text.strip()]
    return message


def _item(block: _Block) -> Json:
    if block.type == "thinking":
        summary = [{"type": "summary_text", "text": block.thinking}]
        return {"type": "reasoning", "summary": summary, "encrypted_content": block.signature}
    if block.type == "tool_use":
        call = {"type": "function_call", "call_id": block.id, "name": block.name}
        return call | {"arguments": block.arguments}
    native = {NATIVE: [block.whole()]}
    if block.type == "redacted_thinking":
        return {"type": "reasoning", **native}
    if (block.type, block.name) == ("server_tool_use", "web_search"):
        return {"type": "web_search_call", "action": parse_object(block.arguments), **native}
    return {"type": "server_block", **native}
