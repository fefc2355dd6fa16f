"""Builds the real agent without Django, on a journal that is kept in memory.

journal = MemoryJournal("Fix the typo")
model.will([shell("sed -i s/teh/the/ README")], [say("Done.")])
assert build_agent(model, sandbox, journal).run_turn() == "Done."
"""

from datetime import date
from itertools import count

import pytest

from agent_worker.answers.judge import Judge
from agent_worker.calls import Calls, Waiting
from agent_worker.compaction import Compactor, default_limit
from agent_worker.conversation import Conversation
from agent_worker.history import items
from agent_worker.history.window import RequestConfig, Window
from agent_worker.journal import Incoming
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.limits import Budget
from agent_worker.loop import Agent
from agent_worker.model.client import ModelClient
from agent_worker.model.dialects import DIALECTS
from agent_worker.model.endpoint import Endpoint
from agent_worker.prompt.briefing import Briefing
from agent_worker.prompt.instructions import base_instructions
from agent_worker.rules import Rules
from agent_worker.sandbox.protocol import Command
from agent_worker.tools import Toolbox, ToolContext, Toolset, built_in
from agent_worker.tools.base import MAX_OUTPUT_BYTES


class MemoryJournal:
    """Is the agent's Journal and Inbox, and lets a test act as the user."""

    def __init__(self, prompt="Do it", images=(), **rules):
        self.causes = []
        """Why each window was opened."""
        self._rules = Rules(**rules)
        self._ids = count()
        self._inbox, self._events, self._images, self._decisions = [], [], [], {}
        self._window = None
        self.send(prompt, images)

    def send(self, text, images=()):
        self._inbox.append(Incoming(next(self._ids), text, images))

    def ask_to_compact(self):
        self._inbox.append(Incoming(next(self._ids), "", compact=True))

    def decide(self, question, decision, message=""):
        answer = question.model_copy(update={"decision": decision, "message": message})
        self._decisions[question.key] = answer
        if decision == "thread":
            self._rules = self._rules.granting(answer)

    def events(self, kind):
        return [event for event in self._events if event.type == kind]

    def last_window(self):
        """Returns a copy made from what was written, as a new claim would load it."""
        if (stored := self._window) is None:
            return None
        history = [items.load(item.raw, item.tag) for item in stored.items]
        window = Window(stored.number, RequestConfig.load(stored.config.dump()), history)
        window.started = set(stored.started)
        return window

    def unread(self):
        return list(self._inbox)

    def rules(self):
        return self._rules

    def decided(self, key):
        return self._decisions.get(key)

    def open_window(self, window, cause, events=()):
        self._window = Window(window.number, window.config, window.items)
        self.causes.append(cause)
        self._events += events

    def add_input(self, window, items, read):
        self._append(window, items, [])
        self._inbox = [each for each in self._inbox if each not in read]

    def add_step(self, window, step, items, events, starting=()):
        self._append(window, items, events)
        if starting:
            self.start_calls(window, starting)
        return bool(starting)

    def start_calls(self, window, started):
        self._window.started.update(started)
        self._events += started.values()

    def finish_call(self, window, output, event):
        self._append(window, [output], [event])

    def add_events(self, events):
        self._events += events

    def keep_image(self, data):
        self._images.append(data)
        return str(len(self._images) - 1)

    def image(self, name):
        return self._images[int(name)]

    def recent_events(self):
        return list(self._events)

    def show(self, live):
        pass

    def _append(self, window, new, events):
        # The database places items by the window's number and length, so they must agree.
        assert (window.number, len(window.items)) == (self._window.number, len(self._window.items))
        self._window.extend(new)
        self._events += events


def build_agent(
    model,
    sandbox,
    journal,
    dialect=DIALECTS["custom"],
    budget=None,
    toolset=Toolset.PATCH,
    name="test-model",
    browser=False,
):
    """Returns an agent that goes on from the journal. Its context window is the fake model's."""
    stop, size = Stop(), min(model.context_window, 272_000)
    endpoint = Endpoint(model.url, "", dialect, {"Authorization": f"Bearer {model.api_key}"})
    client = ModelClient(endpoint, stop, first_delay=0.0001)
    sandbox.set_rights(journal.rules().rights)
    output_bytes = min(MAX_OUTPUT_BYTES, size * items.BYTES_PER_TOKEN // 8)
    context = ToolContext(sandbox, Masker(), stop, output_bytes, journal.rules())
    tools = Toolbox(built_in(toolset, browser=browser), context)
    config = client.protocol.request_config(
        origin="test",
        dialect=dialect,
        model=name,
        instructions=base_instructions(toolset),
        tools=tools.definitions(),
        cache_key="test",
    )
    window = journal.last_window() or Window(0, config)
    judge = Judge(journal, journal, small_model=toolset == Toolset.SIMPLE)
    conversation = Conversation(client, dialect, journal, window, budget or Budget(), judge)
    conversation.use(config)
    briefing = Briefing(context, "treadle/test", date(2026, 1, 1), "")
    compactor = Compactor(conversation, default_limit(size), size)
    return Agent(
        conversation, briefing, Calls(conversation, tools, journal), compactor, journal, stop
    )


def question_of(agent):
    """Runs the agent until it waits for an approval, and returns what it asks."""
    with pytest.raises(Waiting) as waiting:
        agent.run_turn()
    return waiting.value.question


def bash(sandbox, script, stdin=b""):
    finished = sandbox.run(Command(["bash", "-ec", script], 30, stdin=stdin))
    assert finished.ok, finished.head
    return finished.head.decode()
