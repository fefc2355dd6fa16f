"""The Chat Completions protocol: encodes requests and reads replies.

It has no standard for reasoning, so whatever a server sends goes back under the same name.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from pydantic import Field, field_validator

from agent_worker.history.items import NATIVE, Call, Item, Json, Message, Output, Reasoning, encode
from agent_worker.history.window import RequestConfig
from agent_worker.model.dialects import Dialect, is_claude
from agent_worker.model.errors import SafetyStop, Transient, classify, cut_short
from agent_worker.model.protocols import responses
from agent_worker.model.protocols.turns import (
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

PATH = "chat/completions"
COMPACT_PATH = ""
MODELS_QUERY: dict[str, str] = {}
MAX_MCP_TOOLS = 115  # A request takes 128 tools in all.
EFFORT_FIELDS = ("reasoning_effort",)

# Gemini wants a signature on the first call of each step, and takes this for one it did not make.
_STAND_IN = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# At their makers' own APIs, these want reasoning in every reply, even in one that we made.
_WANTS_REASONING = re.compile(r"(deepseek|kimi)-", re.IGNORECASE)
# These want call ids of nine letters or digits, and no user's message straight after a result.
_MISTRAL = re.compile(r"(mi|mini|magi|dev|code)stral|[mp]ixtral", re.IGNORECASE)
_GEMINI_EFFORTS = {"xhigh": "high", "max": "high"}
_CUT_SHORT = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FAILED = ("error", "abort", "insufficient_system_resource", "network_error")
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_STREAM = {"stream": True, "stream_options": {"include_usage": True}}

summary_config = responses.summary_config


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
    fields: Json = {
        "model": model,
        "instructions": instructions,
        "tools": tools,
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning_history": True,  # Not sent, but a server can reject it.
        **_STREAM,
        **responses.cache_fields(model),
    }
    if "gemini" in f"{model} {dialect.label}".lower():
        fields["signs_calls"] = True
        effort = _GEMINI_EFFORTS.get(effort, effort)
    if effort:
        fields["reasoning_effort"] = effort
    return RequestConfig(origin, fields, protocol="chat")


def question_config(model: str, instructions: str) -> RequestConfig:
    fields = {"model": model, "instructions": instructions, **_STREAM}
    return RequestConfig("aside", fields, protocol="chat")


def compact_config(config: RequestConfig) -> RequestConfig:
    return config


def with_cache_key(config: RequestConfig, cache_key: str) -> RequestConfig:
    return config


class Encoder(TurnEncoder):
    def __init__(self, config: RequestConfig) -> None:
        super().__init__(config)
        self._takes_reasoning = "reasoning_history" not in config.rejected
        self._wants_reasoning = bool(_WANTS_REASONING.match(config.fields["model"]))
        self._is_mistral = bool(_MISTRAL.search(config.fields["model"]))

    def head(self, *, call_required: bool) -> Json:
        fields = self._config.sent()
        fields.pop("signs_calls", None)
        fields.pop("reasoning_history", None)
        instructions = fields.pop("instructions", "")
        if tools := [tool for tool in fields.pop("tools", []) if "name" in tool]:
            fields["tools"] = [{"type": "function", "function": function_of(t)} for t in tools]
        else:
            fields.pop("tool_choice", None)
            fields.pop("parallel_tool_calls", None)
        if call_required and responses.can_require_call(fields):
            fields["tool_choice"] = "required"
        system = [{"role": "system", "content": instructions}] if instructions else []
        return fields | {"messages": system}

    def model_turn(self, run: list[Item]) -> list[Json]:
        text = "\n\n".join(i.text for i in run if isinstance(i, Message) and i.text.strip())
        calls = [self._tool_call(item) for item in run if isinstance(item, Call)]
        message: Json = {"role": "assistant", "content": text or (None if calls else NO_TEXT)}
        for item in run:
            fields = item.fields()
            if isinstance(item, Reasoning) and "field" in fields:
                message[fields["field"]] = item.text
            elif not isinstance(item, Call):
                message |= fields.get(NATIVE, {})
        if self._wants_reasoning and not any(isinstance(item, Reasoning) for item in run):
            message["reasoning_content"] = " "
        if not self._takes_reasoning:
            message = {key: value for key, value in message.items() if "reasoning" not in key}
        if calls:
            if self._config.fields.get("signs_calls") and "reasoning_details" not in message:
                calls[0].setdefault("extra_content", _STAND_IN)
            message["tool_calls"] = calls
        return [message]

    def user_turn(self, run: list[Item]) -> list[Json]:
        """Returns the tools' results, and then all else as one user message.

        A result cannot hold an image. Many chat templates refuse two user messages in a row, or a
        system message that is not the first.
        """
        messages: list[Json] = []
        said: list[Json] = []
        for item in run:
            parts = parts_of(item)
            if isinstance(item, Output):
                result = {"role": "tool", "tool_call_id": self._call_id(item)}
                messages.append(result | {"content": _text(parts)})
                said += [part for part in parts if "image_url" in part]
            else:
                said += parts or [{"text": NO_TEXT}]
        if messages and said and self._is_mistral:
            messages.append({"role": "assistant", "content": NO_TEXT})
        if any("image_url" in part for part in said):
            messages.append({"role": "user", "content": [_part(part) for part in said]})
        elif said:
            messages.append({"role": "user", "content": _text(said)})
        return messages

    def _tool_call(self, call: Call) -> Json:
        function = {"name": call.name, "arguments": call.arguments or "{}"}
        native = call.fields().get(NATIVE, {})
        return {"id": self._call_id(call), "type": "function", "function": function, **native}

    def _call_id(self, item: Call | Output) -> str:
        if self._is_mistral and not re.fullmatch(r"[A-Za-z0-9]{9}", item.call_id):
            return sha256(item.call_id.encode()).hexdigest()[:9]
        return item.call_id


def _text(parts: list[Json]) -> str:
    return "\n\n".join(part["text"] for part in parts if "text" in part) or NO_TEXT


def _part(part: Json) -> Json:
    if "image_url" in part:
        return {"type": "image_url", "image_url": {"url": part["image_url"]}}
    return {"type": "text", "text": part["text"]}


class _Function(Lenient):
    name: str = ""
    arguments: str = ""

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, arguments: object) -> object:
        return encode(arguments).decode() if isinstance(arguments, dict) else arguments


class _CallDelta(Lenient):
    index: int | None = None
    id: str = ""
    function: _Function = Field(default_factory=_Function)
    extra_content: Json = Field(default_factory=dict)


class _Delta(Lenient):
    content: str | list[Json] = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_content: str = ""
    reasoning_details: list[Json] = Field(default_factory=list)
    tool_calls: list[_CallDelta] = Field(default_factory=list)
    extra_content: Json = Field(default_factory=dict)


class _Choice(Lenient):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str = ""
    error: Json | str = ""


class _Chunk(Lenient):
    choices: list[_Choice] = Field(default_factory=list)
    usage: responses.TokenCounts | None = None


@dataclass
class _Call:
    index: int | None
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Json = field(default_factory=dict)

    def is_followed_by(self, delta: _CallDelta) -> bool:
        """Says whether a delta at this call's index begins another call, as Gemini's do."""
        if not (delta.function.name and self.name):
            return False
        if delta.id and delta.id != self.id:
            return True
        return bool(delta.function.arguments) and self.is_whole

    @property
    def is_whole(self) -> bool:
        return parse_object("".join(self.pieces)) is not None

    def item(self) -> Json:
        call = {"type": "function_call", "call_id": self.id, "name": self.name}
        return call | {"arguments": "".join(self.pieces)} | _signed(self.extra_content)


class Reader:
    def __init__(self, show: Show) -> None:
        self._live = LiveText(show)
        self._text: list[str] = []
        self._thought: list[str] = []
        self._thought_field = ""
        self._details: list[Json] = []
        self._extra_content: Json = {}
        self._calls: list[_Call] = []
        self._finish_reason = ""
        self.usage: Usage | None = None

    def read_event(self, data: str) -> Reply | None:
        """Reads on after the finish reason, since the usage comes later."""
        if data.strip() == "[DONE]":
            # Some servers never give a reason. A gateway sends this line after a break too.
            if self.usage or (self._calls and all(call.is_whole for call in self._calls)):
                self._finish_reason = self._finish_reason or "stop"
            return self.finish()
        self._read(parse_event(data))
        return None

    def read_body(self, body: Json) -> Reply | None:
        if not (body.get("error") or body.get("choices")):
            return None
        self._finish_reason = "stop"
        self._read(body)
        return self.finish()

    def finish(self) -> Reply:
        reason = self._finish_reason
        if not reason:
            raise broke_off()
        if reason in _FAILED:
            raise Transient(f"The model's reply failed ({reason[:100]}).")
        # Servers have many words for an ordinary end, so only the known bad ones count.
        if isinstance(error := cut_short(reason), SafetyStop) or reason.lower() in _CUT_SHORT:
            raise error
        # Gemini's reason for a call that it could not parse is MALFORMED_FUNCTION_CALL.
        lost_call = "call" in reason.lower() and not self._calls
        return build_reply(self._items(), self.usage, lost_call)

    def _read(self, fields: Json) -> None:
        chunk = _Chunk.model_validate(fields)
        self.usage = chunk.usage or self.usage
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if error := fields.get("error") or choice.error:
            failure = classify(None, error, {})
            if self._finish_reason in _CUT_SHORT:  # OpenRouter reports that as an error too.
                failure = cut_short(self._finish_reason, failure.words)
            raise failure
        if fields.get("object") == "error":
            raise classify(None, fields, {})
        self._finish_reason = choice.finish_reason or self._finish_reason
        if delta := choice.delta or choice.message:
            self._add(delta)

    def _add(self, delta: _Delta) -> None:
        if thought := delta.reasoning_content or delta.reasoning:
            self._thought_field = "reasoning_content" if delta.reasoning_content else "reasoning"
            self._thought.append(thought)
            self._live.add("", "thought", thought)
        content = delta.content
        if isinstance(content, list):
            content = "".join(str(part.get("text") or "") for part in content)
        if text := content + delta.refusal:
            self._text.append(text)
            self._live.add("", "agent_message", text)
        self._extra_content |= delta.extra_content
        for detail in delta.reasoning_details:
            self._add_detail(detail)
        for call in delta.tool_calls:
            self._add_call(call)

    def _add_detail(self, piece: Json) -> None:
        """Joins the pieces of one of OpenRouter's blocks. A signature ends its block."""
        last = self._details[-1] if self._details else {}
        name = _DETAIL_TEXTS.get(str(piece.get("type")))
        same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if name and same and not (last.get("signature") and piece.get(name)):
            text = f"{last.get(name) or ''}{piece.get(name) or ''}"
            last |= {key: value for key, value in piece.items() if value} | {name: text}
        else:
            self._details.append(piece)

    def _add_call(self, delta: _CallDelta) -> None:
        call = next((each for each in reversed(self._calls) if each.index == delta.index), None)
        if call is None or call.is_followed_by(delta):
            self._calls.append(call := _Call(delta.index, delta.id))
        call.id, call.name = call.id or delta.id, call.name or delta.function.name
        call.pieces.append(delta.function.arguments)
        call.extra_content |= delta.extra_content

    def _items(self) -> Iterator[Json]:
        content = [{"type": "reasoning_text", "text": "".join(self._thought)}]
        reasoning: Json = {"type": "reasoning", "content": content}
        if self._details:
            yield reasoning | {NATIVE: {"reasoning_details": self._details}}
        elif self._thought:
            yield reasoning | {"field": self._thought_field}
        text = "".join(self._text)
        if text.strip() or not self._calls:
            yield assistant_message(text) | _signed(self._extra_content)
        yield from (call.item() for call in self._calls)


def _signed(extra_content: Json) -> Json:
    return {NATIVE: {"extra_content": extra_content}} if extra_content else {}
