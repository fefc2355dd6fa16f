import json

import pytest

from agent_worker.history import items
from agent_worker.model import errors
from agent_worker.model.protocols import change_between
from agent_worker.model.protocols.chat import Reader
from agent_worker.scripted.chat import faults
from agent_worker.scripted.replies import say, shell
from tests.support.sdk_types import check_request
from tests.support.wire import TOOL, config_for, read_stream, request_of, usage_of_failure

ASK = items.message("user", "Do it")
USAGE = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 9}}


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}], "usage": None}


def piece(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def read(*events):
    return read_stream("chat", events)


def replayed(reply, model="test-model"):
    return request_of(config_for("chat", model), [ASK, *reply.items])["messages"][-1]


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("", "a", index=0),
            piece("{", "b", index=1),
            piece("{}", index=0),
            piece("}", index=1),
        ],
        [piece("{}", "a", index=0, id="1"), piece("{}", "b", index=0, id="2")],
        [piece("{}", "a", id=""), piece("{}", "b", id="")],
        [piece("{", "a", id="1"), piece("}"), piece("", "b", id="2"), piece("{}")],
        [
            piece("{", "a", index=0, id="1"),
            piece("}", "a", index=0, id="1"),
            piece({}, "b", index=1),
        ],
    ],
    ids=["interleaved", "one index", "no index or id", "no index", "name repeated"],
)
def test_parallel_calls_are_told_apart(pieces):
    reply = read(chunk(content=None), *pieces, chunk("stop"), "[DONE]")
    assert [(call.name, call.arguments) for call in reply.items] == [("a", "{}"), ("b", "{}")]


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
def test_plain_reasoning_goes_back_under_its_own_name(name):
    reply = read(chunk(**{name: "We"}), chunk(**{name: " think"}), chunk("stop", content="4"))
    assert replayed(reply) == {"role": "assistant", "content": "4", name: "We think"}


def test_the_pieces_of_reasoning_details_are_joined_and_go_back():
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "opaque", "index": 0}
    pieces = [{"text": "", "signature": ""}, {"text": "One"}, {"text": " two"}, {"signature": "s"}]
    details = [*(text | each for each in [*pieces, {"text": "Next"}]), sealed, sealed]
    events = [chunk(reasoning=each.get("text"), reasoning_details=[each]) for each in details]
    reply = read(*events, chunk("stop", content="4", reasoning=None, reasoning_details=[]))
    joined = [text | {"text": "One two", "signature": "s"}, text | {"text": "Next"}, sealed, sealed]
    assert replayed(reply) == {"role": "assistant", "content": "4", "reasoning_details": joined}


def test_gemini_gets_its_signatures_back_and_a_stand_in_for_other_calls():
    signed = {"google": {"thought_signature": "s"}}
    reply = read(piece("{}", "a", id="1", extra_content=signed), piece("{}", "b"), chunk("stop"))
    calls = replayed(reply, "gemini-3-pro")["tool_calls"]
    assert [call.get("extra_content") for call in calls] == [signed, None]
    answer = read(chunk(content="4"), chunk("stop", extra_content=signed))
    assert replayed(answer, "gemini-3-pro")["extra_content"] == signed

    unsigned = read(piece("{}", "a", id="1"), chunk("stop"))
    assert "skip_thought_signature_validator" in str(replayed(unsigned, "gemini-3-pro"))
    assert "extra_content" not in str(replayed(unsigned))


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"prompt_tokens_details": None}, (9, None, 0)),
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, (9, 60, 30)),
        ({"prompt_tokens_details": {"cached_tokens": 0, "cache_write_tokens": None}}, (9, 0, 0)),
        ({"cache_creation_input_tokens": 30}, (9, None, 30)),
        ({"prompt_cache_hit_tokens": 60}, (9, 60, 0)),
        ({"total_tokens": 150}, (50, None, 0)),
    ],
)
def test_usage_comes_after_the_finish_reason(more, expected):
    usage = read(chunk("stop", content="4"), {"usage": USAGE["usage"] | more}, "[DONE]").usage
    assert usage.input_tokens == 100
    assert (usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens) == expected


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("length", errors.CutShort),
        ("content_filter", errors.SafetyStop),
        ("error", errors.Transient),
    ],
)
def test_a_reply_that_stops_early_gives_its_reason_and_its_usage(reason, kind):
    events = [piece("{}", "shell", id="1"), chunk(reason), USAGE, "[DONE]"]
    assert usage_of_failure("chat", events, kind, reason).output_tokens == 9


@pytest.mark.parametrize(
    ("reason", "code", "kind"),
    [
        ("length", 400, errors.CutShort),
        (None, 502, errors.Transient),
        (None, "tool_use_failed", errors.Transient),
    ],
)
def test_an_error_in_the_stream_is_given_in_the_provider_s_words(reason, code, kind):
    failed = chunk() | USAGE | {"error": {"code": code, "message": "In its words"}}
    events = [chunk(reason, reasoning="We"), failed, "[DONE]"]
    assert usage_of_failure("chat", events, kind, "In its words").input_tokens == 100


def test_without_a_finish_reason_a_reply_needs_its_last_line_and_its_usage_or_whole_calls():
    text, whole, half = chunk(content="Hi"), piece("{}", "shell"), piece("{", "shell")
    assert read(text, USAGE, "[DONE]").text == "Hi"
    assert read(whole, "[DONE]").items[0].name == "shell"
    for events in ([text, "[DONE]"], [half, "[DONE]"], [whole, USAGE]):
        with pytest.raises(errors.Transient, match="broke off"):
            read(*events)


def test_a_damaged_piece_or_a_missing_call_is_noticed():
    with pytest.raises(errors.Transient, match="malformed"):
        read(piece('{"a": "', "a"), json.dumps(piece("x"))[:-3], piece('"}'), chunk("tool_calls"))
    for reason in ("tool_calls", "function_call_filter: MALFORMED_FUNCTION_CALL"):
        assert read(chunk(reason, content="I will look.")).lost_call


def test_a_refusal_and_an_unusual_end_are_an_answer():
    assert read(chunk(refusal="I will"), chunk("eos", refusal=" not.")).text == "I will not."


def test_a_reply_that_is_not_streamed_is_read():
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    message = {"content": [{"type": "text", "text": "Both."}], "tool_calls": calls}
    reply = Reader(lambda live: None).read_body(USAGE | {"choices": [{"message": message}]})
    assert (reply.text, [call.name for call in reply.items[1:]]) == ("Both.", ["a", "b"])
    assert Reader(print).read_body({"status": "ok"}) is None


@pytest.mark.parametrize(("model", "sent"), [("gpt-6", "xhigh"), ("gemini-3-pro", "high")])
def test_effort_is_asked_for_as_the_model_takes_it(model, sent):
    config = config_for("chat", model, effort="xhigh")
    request = request_of(config, [ASK])
    check_request("chat", request)
    assert request["reasoning_effort"] == sent
    assert change_between(config_for("chat", model), config) == "reasoning effort changed"


def test_freeform_tools_web_search_and_blank_items_are_sent_in_a_form_that_is_taken():
    tools = [TOOL, {"type": "custom", "name": "apply_patch", "format": {}}, {"type": "web_search"}]
    called = items.build(shell("true"))
    history = [items.message("user", " "), called, items.output(called, ""), items.build(say(""))]
    request = request_of(config_for("chat", tools=tools), [*history, ASK])
    check_request("chat", request)
    assert not list(faults(request))
    assert [tool["function"]["name"] for tool in request["tools"]] == ["shell", "apply_patch"]
