import json
import re
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from agent_worker.compaction import MAX_IN_A_ROW
from agent_worker.history import items
from agent_worker.history.window import Window
from agent_worker.lib.stop import Reason, Stopped
from agent_worker.limits import Budget, LimitReached
from agent_worker.loop import Agent
from agent_worker.model.dialects import DIALECTS
from agent_worker.model.errors import (
    AboveRateLimit,
    ProviderError,
    Refused,
    SafetyStop,
    ServerError,
    Transient,
)
from agent_worker.scripted.replies import Events, Refusal, say, shell, think
from tests.support.agent import MemoryJournal
from tests.support.model import PNG

NO = Refusal(400, "Anfrage abgelehnt")
BLOCKED = Refusal(403, "It hid its work.", "misalignment_policy_violation")
PER_MINUTE = Refusal(429, "Too large on tokens per min (TPM): Limit 9000, Requested 9001.")
STARTED = {"type": "message_start", "message": {"usage": {"input_tokens": 1_000_000}}}
STOP = {"type": "message_stop"}
POISON = "echo POI''SON"
IN_EACH_OUTPUT = r"1499\n1500"  # Digits alone also turn up in random ids.


def serve(model, refuses, *answers):
    """Refuses what `refuses` gives an answer for, writes notes if asked, and else answers."""
    left = list(answers)

    def script(request):
        model.requests.append(request)
        if refusal := refuses(json.dumps(request)):
            return refusal
        if "tools" not in request or "none" in str(request.get("tool_choice")):
            return [say("Notes.")]
        return [say("OK")] if "Say OK." in json.dumps(request) else left.pop(0)

    model.script = script


def notices(journal):
    return " ".join(event.text for event in journal.events("notice"))


@pytest.mark.parametrize("refusal", [NO, Refusal(500, "Interner Fehler"), PER_MINUTE])
def test_a_refusal_for_size_in_any_words_gets_one_compaction(model, agent, refusal):
    steps = [[think("Hm."), shell(f"seq {n} 1500")] for n in range(4)]
    serve(model, lambda text: text.count(IN_EACH_OUTPUT) > 3 and refusal, *steps, [say("Done.")])
    journal = MemoryJournal()
    assert agent(journal).run_turn() == "Done."
    assert journal.causes == ["first", "compaction"]
    assert journal.events("compacted")[0].summary == "Notes."
    assert refusal.message.rstrip(".") in notices(journal)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_thread_that_is_too_long_goes_on_after_a_restart(model, agent, by_hand):
    serve(model, lambda text: None, *[[shell(f"seq {n} 1500")] for n in range(4)], [say("One.")])
    journal = MemoryJournal(auto_compact=not by_hand)
    agent(journal).run_turn()
    serve(model, lambda text: text.count(IN_EACH_OUTPUT) > 1 and NO, [say("Two.")])
    journal.send("More")
    if by_hand:
        with pytest.raises(Refused, match=r"abgelehnt.*/compact"):
            agent(journal).run_turn()
        agent(journal).only_compact()
    assert agent(journal).run_turn() == "Two."
    assert journal.causes == ["first", "compaction"]


@pytest.mark.parametrize(
    ("refusal", "error"),
    [(NO, Refused), (Refusal(500, "Down"), ServerError), (PER_MINUTE, AboveRateLimit)],
)
def test_a_provider_that_refuses_everything_costs_no_history(model, agent, refusal, error):
    serve(model, lambda text: len(model.requests) > 1 and refusal, [shell("true")])
    journal = MemoryJournal()
    with pytest.raises(error) as caught:
        agent(journal).run_turn()
    assert "window" not in str(caught.value)
    assert journal.causes == ["first"]
    assert len(model.requests) <= 7 + (Transient.retries if error is ServerError else 0)


@pytest.mark.parametrize(
    ("refusal", "times"),
    [*((NO, n) for n in range(1, 6)), *((Refusal(500, "Down"), n) for n in range(8, 11))],
)
def test_a_refusal_that_passes_costs_no_history_and_no_tool(model, agent, refusal, times):
    work = [shell("true")], [say("Done.")]
    serve(model, lambda text: 1 < len(model.requests) <= 1 + times and refusal, *work)
    journal, answer = MemoryJournal(), None
    built = with_mcp_tools(agent(journal))
    causes = list(journal.causes)
    while answer is None:  # A person clicks Retry.
        with suppress(Refused, ServerError):
            answer = built.run_turn()
    assert (answer, journal.causes) == ("Done.", causes)


def test_compacting_loses_nothing_while_the_provider_refuses_everything(model, agent):
    serve(model, lambda text: len(model.requests) > 1 and NO, [shell("true")])
    journal = MemoryJournal()
    for work in (Agent.run_turn, Agent.only_compact):
        with pytest.raises(Refused, match=r"even a short request.*abgelehnt"):
            work(agent(journal))
    assert journal.causes == ["first"]


def test_a_turn_fails_if_it_is_refused_again_after_every_step(model, agent):
    steps = [[shell(f"echo {n}")] for n in range(MAX_IN_A_ROW + 1)]
    serve(model, lambda text: '"function_call_output"' in text and NO, *steps)
    journal = MemoryJournal()
    with pytest.raises(Refused, match="abgelehnt"):
        agent(journal).run_turn()
    assert len(journal.causes) == 1 + MAX_IN_A_ROW


def test_a_compaction_counts_towards_the_turns_limits(model, agent):
    model.will([shell("true")], Refusal(400, "Full.", "context_length_exceeded"), [say("Notes.")])
    journal = MemoryJournal()
    with pytest.raises(LimitReached, match="2 steps"):
        agent(journal, budget=Budget(max_steps=2)).run_turn()
    assert (len(model.requests), journal.causes) == (3, ["first", "compaction"])


def test_a_refused_first_request_fails_at_once_and_a_new_message_gets_past_it(model, agent):
    serve(model, lambda text: "POISON" in text and NO, [say("Done.")])
    journal = MemoryJournal("POISON")
    with pytest.raises(Refused, match="abgelehnt"):
        agent(journal).run_turn()
    assert len(model.requests) == 1
    agent(journal).only_compact()
    journal.send("In other words")
    assert agent(journal).run_turn() == "Done."
    assert "earlier messages that have no answer" in notices(journal)


def test_an_output_that_is_refused_for_no_known_reason_is_compacted_away(model, agent):
    serve(model, lambda t: "POISON" in t and NO, [shell("true")], [shell(POISON)], [say("Done.")])
    journal = MemoryJournal()
    assert agent(journal).run_turn() == "Done."
    assert re.fullmatch(r"(?s)Notes\..*echo POI.*", journal.events("compacted")[0].summary)


def test_what_even_a_summary_would_repeat_is_left_behind(model, agent):
    serve(model, lambda t: "POISON" in t and NO, [shell("echo POISON")], [say("Done.")])
    journal = MemoryJournal("The request")
    assert agent(journal).run_turn() == "Done."
    assert journal.causes == ["first", "history rejected"]
    assert model.texts("user")[-1] == "The request"


@pytest.mark.parametrize("status", [403, 504])
def test_a_person_can_compact_what_a_gateway_stops_but_loses_nothing_in_an_outage(
    model, agent, status
):
    stopped, journal = Refusal(status, "Gateway says no"), MemoryJournal()
    serve(model, lambda text: len(model.requests) > 1 and stopped, [shell(POISON)])
    for work in (Agent.run_turn, Agent.only_compact):
        with pytest.raises(ProviderError, match="Gateway says no"):
            work(agent(journal))
    assert journal.causes == ["first"]
    serve(model, lambda text: "POISON" in text and stopped, [say("Done.")])
    agent(journal).only_compact()
    assert agent(journal).run_turn() == "Done."


def test_an_image_that_is_refused_in_other_words_is_dropped(model, agent):
    serve(model, lambda text: "base64" in text and NO, [say("Done.")])
    journal = MemoryJournal(images=[PNG])
    assert agent(journal).run_turn() == "Done."
    assert journal.causes == ["first", "images rejected"]


def is_odd(text):
    history = json.loads(text)["input"]
    calls = [item for item in history if item["type"] == "function_call"]
    ids = [call["call_id"] for call in calls]
    words = [*ids, *(call["name"] for call in calls)]
    plain = all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", word) for word in words)
    return (not plain or len(set(ids)) < len(ids) or '"text": ""' in text) and NO


def test_odd_calls_are_repaired_as_they_arrive(model, agent):
    names = ["functions.shell", "shell<|channel|>commentary", "", "é" * 100]
    calls = [shell("echo ran") | {"name": name, "call_id": "same"} for name in names]
    stray = {"type": "function_call_output", "call_id": "nobody", "output": "x"}
    serve(model, is_odd, [*calls, stray], calls[:1], [say("Done.")])
    journal = MemoryJournal()
    assert agent(journal).run_turn() == "Done."
    assert [text.endswith("ran\n") for text in model.outputs()] == [True, True, False, False, True]
    assert journal.causes == ["first"]


@pytest.mark.parametrize(
    "odd", [{"name": "functions.shell"}, {"call_id": "a:b"}, {"call_id": "same"}, None], ids=str
)
def test_a_thread_that_is_already_stuck_is_repaired_and_loses_nothing(model, agent, odd):
    journal = MemoryJournal()
    window = agent(journal).conversation.window
    calls = [items.build(shell("ls") | (odd or {})) for _ in range(2)]
    stuck = [items.build(say("Hi" if odd else "")), *calls]
    stuck += [items.output(call, f"out {n}") for n, call in enumerate(calls)]
    journal.add_input(window, stuck, [])
    serve(model, is_odd, [say("Done.")])
    assert agent(journal).run_turn() == "Done."
    assert model.outputs() == ["out 0", "out 1"]
    assert journal.causes == ["first", "history repaired"]


def test_a_stored_output_with_no_call_does_not_keep_a_window_from_loading(agent):
    config = agent(MemoryJournal()).conversation.window.config
    stray = items.build({"type": "function_call_output", "call_id": "nobody", "output": "x"})
    assert Window(1, config, [stray]).items == [stray]


def with_mcp_tools(built):
    conversation = built.conversation
    config = conversation.window.config
    tool = {"type": "function", "parameters": {"type": "object", "properties": {}}}
    extra = [tool | {"name": f"mcp__s__t{n}"} for n in range(9)]
    conversation.use(replace(config, fields=config.fields | {"tools": config.tools + extra}))
    return built


@pytest.mark.parametrize("form", ["tools[{}].parameters", "tools.{}.custom.input_schema", "Nein"])
def test_a_refused_tool_costs_only_that_tool(model, agent, form):
    def refuses(text):
        names = [tool["name"] for tool in json.loads(text)["tools"]]
        bad = [n for n, name in enumerate(names) if name in ("mcp__s__t2", "mcp__s__t7")]
        return bad and Refusal(400, form.format(bad[0]))

    serve(model, refuses, [shell("true")], [say("Done.")])
    journal = MemoryJournal()
    assert with_mcp_tools(agent(journal)).run_turn() == "Done."
    offered = [tool["name"][-1] for tool in model.requests[-1]["tools"] if "mcp" in tool["name"]]
    assert "".join(offered) == "0134568"
    assert re.findall(r"tool (mcp\w+)", notices(journal)) == ["mcp__s__t2", "mcp__s__t7"]


def test_a_refused_shell_fails_the_turn(model, agent):
    serve(model, lambda text: '"name": "shell"' in text and Refusal(400, "No", param="tools[0]"))
    with pytest.raises(Refused, match=r"tools\[0\]"):
        agent(MemoryJournal()).run_turn()


def test_a_refused_summary_keeps_the_effort_and_a_refused_effort_is_told(model, agent):
    journal = MemoryJournal()
    built = agent(journal)
    config = built.conversation.window.config
    reasoning = {"reasoning": {"effort": "max", "summary": "auto"}}
    built.conversation.use(replace(config, fields=config.fields | reasoning))
    model.will(*[Refusal(400, "No.", param=f"reasoning.{part}") for part in ("summary", "effort")])
    model.will([say("Done.")])
    built.run_turn()
    assert [each.get("reasoning") for each in model.requests[1:]] == [{"effort": "max"}, None]
    assert re.findall(r"setting ([\w.]+)", notices(journal)) == ["reasoning.effort"]


@pytest.mark.parametrize("during", ["a step", "a summary", "a remote compaction"])
def test_nothing_is_sent_after_a_safety_stop(model, agent, during):
    full = [] if during == "a step" else [Refusal(400, "Full.", "context_length_exceeded")]
    model.will([shell("true")], *full, BLOCKED)
    if during == "a remote compaction":
        model.compactor = model.script
    with pytest.raises(SafetyStop, match="It hid its work"):
        agent(MemoryJournal()).run_turn()
    assert len(model.requests) == 2 + len(full)


def test_a_person_can_compact_what_a_safety_stop_blocks(model, agent):
    serve(model, lambda text: "POISON" in text and BLOCKED, [shell(POISON)], [say("Done.")])
    journal = MemoryJournal()
    with pytest.raises(SafetyStop):
        agent(journal).run_turn()
    agent(journal).only_compact()
    assert len(model.requests) == 3
    assert agent(journal).run_turn() == "Done."


@pytest.mark.parametrize("protocol", ["messages", "chat"])
def test_the_other_protocols_recover_in_the_same_ways(model, agent, protocol):
    def refuses(text):
        names = [tool["name"] for tool in json.loads(text).get("tools", [])]
        if "mcp__s__t2" in names:
            return Refusal(400, f"tools.{names.index('mcp__s__t2')}.input_schema: No")
        return text.count(IN_EACH_OUTPUT) > 1 and NO

    odd = shell("seq 1500") | {"name": "functions.shell"}
    serve(model, refuses, [think("Hm."), odd], [think("Hm."), shell("seq 2 1500")], BLOCKED)
    journal = MemoryJournal()
    with pytest.raises(SafetyStop):
        with_mcp_tools(agent(journal, replace(DIALECTS["custom"], protocol=protocol))).run_turn()
    assert [event.outcome for event in journal.events("call_finished")] == ["ok", "ok"]
    assert journal.causes[2:] == ["a tool rejected"]
    assert "Notes." in json.dumps(model.requests[-1])


@pytest.mark.parametrize(
    ("protocol", "events"),
    [
        ("messages", [{"type": "message_delta", "delta": {"stop_reason": "refusal"}}, STOP]),
        ("chat", [{"choices": [{"delta": {}, "finish_reason": "content_filter"}]}]),
        ("chat", [{"error": {"code": "content_filter", "message": "No."}}]),
    ],
)
def test_a_safety_stop_in_the_other_protocols_streams_is_final(model, agent, protocol, events):
    model.will(Events(events))
    with pytest.raises(SafetyStop):
        agent(MemoryJournal(), replace(DIALECTS["custom"], protocol=protocol)).run_turn()
    assert len(model.requests) == 1


def hung_up():
    yield STARTED
    raise ConnectionError


@pytest.mark.parametrize(
    "events",
    [lambda: [STARTED], hung_up, lambda: [STARTED, {"error": {"type": "overloaded_error"}}]],
    ids=["ended", "hung up", "overloaded"],
)
def test_a_reply_that_broke_off_and_was_retried_is_charged(events, model, agent):
    model.will(Events(events()), [say("Done.")])
    budget = Budget()
    agent(MemoryJournal(), replace(DIALECTS["custom"], protocol="messages"), budget).run_turn()
    assert (budget.steps, budget.tokens > 1_000_000) == (2, True)


def test_a_reply_that_is_stopped_is_charged(model, agent):
    words = {"type": "text_delta", "text": "Well"}
    begun = {"type": "content_block_start", "content_block": {"type": "text"}}
    ended = threading.Event()

    def events():
        yield from (STARTED, begun, {"type": "content_block_delta", "delta": words})
        ended.wait(30)

    model.will(Events(events()))
    journal, budget = MemoryJournal(), Budget()
    stopped = agent(journal, replace(DIALECTS["custom"], protocol="messages"), budget)
    journal.show = lambda live: stopped.stop.request(Reason.CANCELLED)
    with pytest.raises(Stopped):
        stopped.run_turn()
    ended.set()
    assert budget.tokens == 1_000_000
