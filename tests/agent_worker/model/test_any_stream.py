import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from agent_worker.lib.nesting import MAX_DEPTH
from agent_worker.model import body
from agent_worker.model.errors import ProviderError
from agent_worker.model.protocols.responses import Reader
from agent_worker.model.reply import MAX_LIVE_PARTS
from agent_worker.scripted import chat, messages
from agent_worker.scripted.replies import say, shell, stream, think
from tests.support.wire import config_for, read_stream, request_of

KINDS = ["output_text.delta", "output_item.done", "completed", "failed", "incomplete"]
NAMES = ["type", "item", "delta", "response", "output", "error", "content", "call_id", "usage"]
WORDS = [*(f"response.{kind}" for kind in KINDS), "message", "function_call", "reasoning", "error"]
values = st.recursive(
    st.none() | st.integers() | st.sampled_from([*WORDS, "", "\ud83d", "\0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=6,
)
odd_events = st.fixed_dictionaries(
    {"type": st.sampled_from(WORDS)}, optional=dict.fromkeys(NAMES[1:4], values)
)


def read(chunks, show=lambda live: None):
    async def arriving():
        for chunk in chunks:
            yield chunk

    async def first_reply():
        reader = Reader(show)
        async for data in body.read_events(arriving()):
            if reply := reader.read_event(data):
                return reply
        return None

    return asyncio.run(first_reply())


def wire(events, newline="\n"):
    lines = (f"data: {json.dumps(each, ensure_ascii=False)}{newline * 2}" for each in events)
    return [line.encode(errors="backslashreplace") for line in lines]


@given(st.text(min_size=1), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 300))
def test_a_reply_is_the_same_however_its_bytes_are_cut(text, newline, size):
    output = [think("Hm."), say(text), shell("ls")]
    data = b"".join(wire(stream(output), newline))
    reply = read(data[start : start + size] for start in range(0, len(data), size))
    assert [json.loads(item.raw) for item in reply.items] == output


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("missing", [1, 2])
def test_the_last_event_needs_no_blank_line_but_must_be_whole(newline, missing):
    data = b"".join(wire(stream([say("Hi")]), newline))
    assert read([data[: -missing * len(newline)]]).text == "Hi"
    assert read([data[:-10]]) is None


@given(st.lists(odd_events, max_size=4))
def test_odd_events_give_storable_items_or_an_error_that_the_client_words(events):
    try:
        reply = read(wire([*events, *stream([say("Done.")])]))
    except (ProviderError, ValidationError):
        return
    assert all(isinstance(json.loads(item.raw), dict) for item in reply.items)


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from objects_in(each)


@given(st.data(), st.sampled_from(["messages", "chat"]))
def test_an_odd_field_gives_a_reply_that_can_be_sent_back_or_an_error(data, protocol):
    output, usage = [think("Hm."), say("Hi"), shell("ls")], {"input_tokens": 1, "output_tokens": 1}
    if protocol == "messages":
        events = list(messages.stream(output, usage))
    else:
        events = json.loads(json.dumps(list(chat.stream(output, usage, {"model": "claude"}))))
    holder = data.draw(st.sampled_from(list(objects_in(events))))
    holder[data.draw(st.sampled_from([*holder, "error"]))] = data.draw(values)
    try:
        reply = read_stream(protocol, events)
    except (ProviderError, ValidationError):
        return
    assert request_of(config_for(protocol), reply.items)["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize(
    ("chunk", "words"),
    [
        (b"data: " + b"x" * 2**18, "an event larger than 1 MB"),
        (b"data: x" * 2**15 + b"\n\n", "4 MB"),
    ],
    ids=["event", "reply"],
)
def test_an_endless_stream_is_refused(chunk, words, monkeypatch):
    monkeypatch.setattr(body, "MAX_EVENT_BYTES", 1024**2)
    monkeypatch.setattr(body, "MAX_REPLY_BYTES", 4 * 1024**2)
    with pytest.raises(ProviderError, match=words):
        read(iter(lambda: chunk, None))


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
def test_deep_json_is_refused(depth):
    def nested(levels):
        return [b"data: " + b"[" * levels + b"]" * levels + b"\n\n", *wire(stream([say("Hi")]))]

    assert read(nested(MAX_DEPTH)).items
    with pytest.raises(ProviderError, match="nested more than 100 levels"):
        read(nested(depth))


def test_a_reply_of_countless_parts_stops_being_shown_and_still_arrives():
    shown, delta = [], {"type": "response.output_text.delta", "delta": "x"}
    parts = [delta | {"item_id": str(number)} for number in range(1000)]
    assert read(wire([*parts, *stream([say("Done.")])]), shown.append).items[0].text == "Done."
    assert len(shown) == MAX_LIVE_PARTS
