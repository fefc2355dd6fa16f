import json

import pytest

from agent_worker.history import items
from agent_worker.history.translation import portable
from agent_worker.model import errors
from agent_worker.model.dialects import Dialect
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.protocols import change_between
from agent_worker.model.protocols.messages import Reader
from agent_worker.model.reply import Usage
from agent_worker.scripted.messages import faults, stream
from agent_worker.scripted.replies import say, shell, think
from tests.support.sdk_types import check_request
from tests.support.wire import TOOL, config_for, read_stream, request_of, usage_of_failure

ASK = items.message("user", "Do it")
CACHE = {"cached_tokens": 700, "cache_write_tokens": 200}
COUNTS = {"input_tokens": 1000, "input_tokens_details": CACHE, "output_tokens": 50}
USAGE = Usage(input_tokens=1000, output_tokens=50, **CACHE)
ADAPTIVE = {"type": "adaptive", "display": "summarized"}
SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "é"}}
PAGE = {"url": "https://example.com", "title": "A page"}
FOUND = {
    "type": "web_search_tool_result",
    "tool_use_id": "srv_1",
    "content": [{"type": "web_search_result", "encrypted_content": "sealed", **PAGE}],
}


def read(events, **options):
    return read_stream("messages", events, **options)


def blocks(*pairs, stop_reason="end_turn"):
    """The events of a reply, from each block as it starts and its deltas."""
    for index, (block, deltas) in enumerate(pairs):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_details": None}}


def replayed(history):
    request = request_of(config_for("messages"), [ASK, *history, ASK])
    check_request("messages", request)
    assert not list(faults(request))
    return request["messages"][1]["content"]


def test_signed_hidden_and_redacted_thinking_goes_back_as_it_came():
    hidden = think("") | {"encrypted_content": "two"}
    redacted = think("") | {"summary": [], "encrypted_content": "three"}
    output = [think(" Hm.\n") | {"encrypted_content": "one"}, hidden, redacted, say("Done.")]
    shown = []
    reply = read(stream(output, COUNTS), show=shown.append)
    assert replayed(reply.items) == [
        {"type": "thinking", "thinking": " Hm.\n", "signature": "one"},
        {"type": "thinking", "thinking": "", "signature": "two"},
        {"type": "redacted_thinking", "data": "three"},
        {"type": "text", "text": "Done."},
    ]
    assert [live[:2] for live in shown[-1]] == [("thought", " Hm.\n"), ("agent_message", "Done.")]


def test_a_search_goes_back_whole_and_its_cited_answer_is_one_message():
    citation = {"type": "web_search_result_location", "cited_text": "x", "encrypted_index": "i"}
    citation |= PAGE
    query = [{"type": "input_json_delta", "partial_json": p} for p in ('{"query"', ': "é"}')]
    cited = [{"type": "citations_delta", "citation": citation}, {"type": "text_delta", "text": "4"}]
    opening, empty = {"type": "text", "text": "It is "}, {"type": "text", "text": ""}
    reply = read(
        blocks((SEARCH | {"input": {}}, query), (FOUND, []), (opening, []), (empty, cited))
    )
    assert (reply.items[0].action, reply.items[-1].text) == ({"query": "é"}, "It is 4")
    answer = {"type": "text", "text": "4", "citations": [citation]}
    assert replayed(reply.items) == [SEARCH, FOUND, opening, answer]
    assert replayed(portable(reply.items)) == [{"type": "text", "text": "It is 4"}]


def test_a_paused_turn_is_no_answer_and_keeps_no_search_without_a_result():
    text = {"type": "text", "text": "Searching."}
    reply = read(blocks((text, []), (SEARCH, []), stop_reason="pause_turn"))
    assert reply.items[0].fields()["phase"] == "commentary"
    assert replayed(reply.items) == [text]


def test_a_call_without_arguments_has_an_empty_object():
    use = {"type": "tool_use", "id": "t", "name": "list", "input": {}, "caller": {"type": "direct"}}
    deltas = [{"type": "input_json_delta", "partial_json": ""}]
    reply = read(blocks((use, deltas), stop_reason="tool_use"))
    assert (reply.items[0].arguments, reply.lost_call) == ("{}", False)
    assert read(stream([say("I will look.")], COUNTS, "tool_use")).lost_call


def test_the_input_includes_the_cache_and_the_last_counts_hold():
    events = list(stream([say("Hi")], COUNTS))
    assert read(events).usage == USAGE
    events[-2]["usage"] |= {"input_tokens": 0, "cache_read_input_tokens": None}
    assert read(events).usage == USAGE
    events[-2]["usage"] |= {"input_tokens": 600}
    assert read(events).usage.input_tokens == 1500


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("max_tokens", errors.CutShort),
        ("refusal", errors.SafetyStop),
        ("model_context_window_exceeded", errors.ContextOverflow),
    ],
)
def test_a_reply_that_stops_early_gives_its_reason_and_its_usage(reason, kind):
    events = list(stream([shell("rm -r build")], COUNTS, reason))
    events[-2]["delta"]["stop_details"] = {"explanation": "In its words"}
    assert usage_of_failure("messages", events, kind, f"{reason}: In its words") == USAGE


def test_an_event_with_no_delta_adds_nothing():
    deltas = [{"type": "text_delta", "text": "Hi"}, None, {"type": "text_delta", "text": "!"}]
    assert read(list(blocks(({"type": "text"}, deltas)))).text == "Hi!"


def test_a_stream_counts_once_it_has_a_stop_reason():
    events = list(stream([say("Hi there")], COUNTS))
    assert read(events[:-1]).text == "Hi there"
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    for ending, words in [([], "broke off"), (events[-1:], "broke off"), ([overloaded], "Overl")]:
        usage = usage_of_failure("messages", [*events[:-2], *ending], errors.Transient, words)
        assert usage.input_tokens == 1000
    with pytest.raises(errors.Transient, match="malformed"):
        read([*events[:3], json.dumps(events[3])[:-5], *events[4:]])


def test_a_reply_that_is_not_streamed_is_read():
    use = {"type": "tool_use", "id": "t", "name": "shell", "input": {"command": "ls"}}
    body = {"content": [use], "stop_reason": "tool_use", "usage": {"input_tokens": 7}}
    reply = Reader(print).read_body(body)
    assert (reply.items[0].arguments, reply.usage.input_tokens) == ('{"command": "ls"}', 7)
    assert Reader(print).read_body({"status": "ok"}) is None


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "level"),
    [
        ("claude-sonnet-5-5", "", ADAPTIVE, None),
        ("claude-opus-4-6", "max", ADAPTIVE, "max"),
        ("claude-fable-5-1", "none", ADAPTIVE, "low"),
        ("claude-haiku-4-5-20251001", "", None, None),
        ("claude-haiku-4-5", "none", None, None),
        ("claude-sonnet-4-20250514", "minimal", {"type": "enabled", "budget_tokens": 2048}, None),
        ("anthropic/claude-opus-4.5", "max", {"type": "enabled", "budget_tokens": 24_000}, None),
        ("qwen", "", None, None),
        ("qwen", "high", None, "high"),
    ],
)
def test_effort_is_asked_for_as_the_model_takes_it(model, effort, thinking, level):
    config = config_for("messages", model, effort=effort)
    request = request_of(config, [ASK])
    check_request("messages", request)
    assert not list(faults(request))
    assert request.get("thinking") == thinking
    assert request.get("output_config", {}).get("effort") == level


def test_another_effort_opens_a_window():
    low, high = (config_for("messages", "claude-opus-5", effort=each) for each in ("low", "high"))
    assert change_between(low, high) == "reasoning effort changed"


def test_a_request_is_valid_without_what_was_rejected():
    config = config_for("messages").without("max_tokens", "cache_control", "tools.shell")
    request = request_of(config, [ASK])
    assert not list(faults(request))
    assert "cache_control" not in json.dumps(request)


def test_freeform_tools_web_search_and_blank_items_are_sent_in_a_form_that_is_taken():
    tools = [TOOL, {"type": "custom", "name": "apply_patch", "format": {}}, {"type": "web_search"}]
    called = items.build(shell("true"))
    history = [items.message("user", " "), called, items.output(called, ""), items.build(say(""))]
    request = request_of(config_for("messages", tools=tools), [*history, ASK])
    check_request("messages", request)
    assert not list(faults(request))
    assert [tool["name"] for tool in request["tools"]] == ["shell", "apply_patch", "web_search"]


def test_the_key_is_sent_as_anthropic_reads_it():
    dialect = Dialect("", protocol="messages", key_header="x-api-key")
    headers = Endpoint("http://localhost/v1", "key", dialect).request_headers()
    assert dict(headers) == {"x-api-key": "key", "anthropic-version": "2023-06-01"}
