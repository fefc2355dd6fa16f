"""One turn: ask the model, run what it asks for, and repeat until it answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from agent_worker import items
from agent_worker.events import AgentMessage, CallStarted, Event, Live, Notice, Thought
from agent_worker.history import Setup, Window
from agent_worker.items import Call, Item, Message, Reasoning
from agent_worker.journal import Inbox, Journal
from agent_worker.prompt import Context
from agent_worker.responses.client import ModelClient
from agent_worker.responses.errors import FieldRejected, ProviderError, ReasoningRejected
from agent_worker.responses.stream import Reply
from agent_worker.stop import Stop, Stopped
from agent_worker.tools import Result, Toolbox

INTERRUPTED = (
    "Interrupted: the worker stopped while this call was running. It may have taken effect in "
    "part or in full, so look before you repeat it."
)
NOT_RUN = "Not run: the turn was stopped before this call began."


def continue_window(journal: Journal, last: Window | None, setup: Setup) -> Window:
    """The window in which a thread goes on: its last, unless the setup has changed."""
    if last is None:
        window, cause = Window(1, setup), "first"
    elif change := setup.change_from(last.setup):
        carried = last.items if setup.same_model(last.setup) else items.portable(last.items)
        window, cause = Window(last.number + 1, setup, carried), change
    else:
        return last
    journal.open_window(window, cause)
    return window


def close_open_calls(journal: Journal, window: Window, tools: Toolbox) -> None:
    """Give every call an output, since providers refuse a history in which one has none."""
    for position, call in list(window.open_calls.items()):
        result = Result(INTERRUPTED if position in window.started else NOT_RUN, "interrupted")
        _finish_call(journal, window, call, _started(window, position, tools), result)


@dataclass
class Agent:
    model: ModelClient
    tools: Toolbox
    journal: Journal
    inbox: Inbox
    stop: Stop
    window: Window
    while_thinking: Callable[[], AbstractContextManager[object]] = nullcontext
    """Wraps each model request: the time in which no tool changes the workspace."""
    _live: Sequence[Live] = field(default=(), init=False)

    def run_turn(self, context: Context) -> str:
        """Return the model's answer. Raises Stopped, or a TreadleError that says what failed."""
        news = context.news(self.window.items)
        while True:
            unread = self.inbox.unread()
            if not unread and (answer := self.window.answer) is not None:
                return answer
            self.stop.check_between_steps()
            if news := news + [items.message("user", each.text) for each in unread]:
                self.journal.add_input(self.window, news, unread)
                self.window.extend(news)
                news = []
            with self.while_thinking():
                reply = self._ask()
                self.journal.add_reply(self.window, reply, list(_said(reply.items)))
            self.window.extend(reply.items)
            self._run_calls()

    def _ask(self) -> Reply:
        """One reply, in a new window if the provider turns down something that can be left out."""
        while True:
            setup, history = self.window.setup, self.window.items
            try:
                return self.model.respond(self.window.request(), self._show)
            except FieldRejected as error:
                if error.field not in setup.fields:
                    raise
                self._reopen(setup.without(error.field), history, f"{error.field} rejected")
            except ReasoningRejected:
                if (readable := items.portable(history)) == history:
                    raise
                self._reopen(setup, readable, "reasoning items rejected")
                text = "The provider could not read its earlier reasoning, so that was left out."
                self.journal.add_events([Notice(text=text)])
            except (Stopped, ProviderError):
                said = [each.text for each in self._live if each.kind == "agent_message"]
                self.journal.add_events([AgentMessage(text=t, unfinished=True) for t in said])
                raise
            finally:
                self._live = ()

    def _reopen(self, setup: Setup, history: list[Item], cause: str) -> None:
        self.window = Window(self.window.number + 1, setup, history)
        self.journal.open_window(self.window, cause)

    def _show(self, live: Sequence[Live]) -> None:
        self._live = live
        self.journal.show(live)

    def _run_calls(self) -> None:
        for position, call in list(self.window.open_calls.items()):
            if self.stop.requested:
                break
            started = _started(self.window, position, self.tools)
            self.journal.start_call(self.window, position, started)
            result = self.tools.run(call, lambda text: self.journal.show([Live("output", text)]))
            _finish_call(self.journal, self.window, call, started, result)
        close_open_calls(self.journal, self.window, self.tools)


def _said(reply: list[Item]) -> Iterator[Event]:
    for item in reply:
        if isinstance(item, Reasoning) and item.text.strip():
            yield Thought(text=item.text)
        elif isinstance(item, Message) and item.text.strip():
            yield AgentMessage(text=item.text)


def _started(window: Window, position: int, tools: Toolbox) -> CallStarted:
    call = window.open_calls[position]
    return CallStarted(key=f"{window.number}-{position}", tool=call.name, title=tools.title(call))


def _finish_call(
    journal: Journal, window: Window, call: Call, started: CallStarted, result: Result
) -> None:
    output = items.output(call, result.for_model())
    journal.finish_call(window, output, result.event(started))
    window.extend([output])
