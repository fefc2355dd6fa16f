"""Talks to the model, and writes each change of the window to the journal before making it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from agent_worker.answers.judge import Judge
from agent_worker.events import AgentMessage, Attachment, Event, Live, Thought, WebSearch
from agent_worker.history.handoff import handoff, recap
from agent_worker.history.items import Item, Message, Reasoning, WebSearchCall
from agent_worker.history.repair import repair_all, repair_calls
from agent_worker.history.translation import portable, without_stale_thinking
from agent_worker.history.window import RequestConfig, Window
from agent_worker.journal import NO_CALLS, Incoming, Journal, Starting, Step
from agent_worker.lib.stop import Stopped
from agent_worker.limits import Budget, LimitReached
from agent_worker.model import errors
from agent_worker.model.adapting import for_dialect
from agent_worker.model.client import ModelClient
from agent_worker.model.dialects import Dialect
from agent_worker.model.protocols import PROTOCOLS, change_between, encode_request
from agent_worker.model.reply import Reply, Show, Usage

Attach = Callable[[str], list[Attachment]]
ChooseCalls = Callable[[Sequence[Item]], Starting]
"""Picks, from a reply that is not yet in the window, the calls that can run at once."""


@dataclass(frozen=True)
class Draft:
    """A window that is not open yet, with why it would be opened and what people would see."""

    window: Window
    cause: str
    events: Sequence[Event] = ()


class Conversation:
    def __init__(
        self,
        model: ModelClient,
        dialect: Dialect,
        journal: Journal,
        window: Window,
        budget: Budget,
        judge: Judge,
        while_thinking: Callable[[], AbstractContextManager[object]] = nullcontext,
        attach: Attach = lambda text: [],
    ) -> None:
        """Goes on from a stored window.

        `while_thinking` wraps each step's request: a time in which no tool is running.

        `attach` fetches and stores the files that a message points to.
        """
        self.model = model
        self.dialect = dialect
        self.journal = journal
        self.window = window
        self.budget = budget
        self.replies = 0
        """How many have entered the window. The budget's steps count side requests too."""
        self._attach = attach
        self._judge = judge
        self._while_thinking = while_thinking
        self._live: Sequence[Live] = ()

    def use(self, config: RequestConfig) -> None:
        """Continues with this config, in a new window if it differs from the current one."""
        old, history = self.window.config, self.window.items
        if self.window.number == 0:
            self.reopen(config, history, "first")
        elif not config.same_model(old):
            stand_in = None if config.same_provider(old) else self.recap
            self.reopen(config, repair_all(portable(history, stand_in)), "model changed")
        elif cause := change_between(old, config):
            self.reopen(config.without(*old.still_rejected(config)), history, cause)

    def draft(self, history: Sequence[Item], config: RequestConfig | None = None) -> Window:
        """Returns the next window, without opening it."""
        config = config or self.window.config
        fitting = [for_dialect(item, self.dialect) for item in repair_calls(history)]
        if PROTOCOLS[config.protocol].signs_thinking(config.fields["model"]):
            fitting = without_stale_thinking(fitting, config, self.window)
        return Window(self.window.number + 1, config, fitting)

    def reopen(
        self,
        config: RequestConfig,
        history: Sequence[Item],
        cause: str,
        events: Sequence[Event] = (),
    ) -> None:
        self.open(Draft(self.draft(history, config), cause, events))

    def open(self, draft: Draft) -> None:
        self.journal.open_window(draft.window, draft.cause, draft.events)
        self.window = draft.window

    def add(self, new: Sequence[Item], read: Sequence[Incoming] = ()) -> None:
        if new or read:
            fitting = [for_dialect(item, self.dialect) for item in new]
            self.journal.add_input(self.window, fitting, read)
            self.window.extend(fitting)

    def step(
        self,
        draft: Draft | None = None,
        retries: int = errors.Transient.retries,
        choose: ChooseCalls = lambda new: NO_CALLS,
    ) -> list[int]:
        """Asks the model, and adds its reply to the window. A draft is opened only if answered.

        Returns the positions of the calls that it has marked as started, which must now be run.
        """
        if draft is None:  # A draft may hold a summary that is paid for and would be lost.
            self.budget.check()
        asked = draft.window if draft else self.window
        with self._charging_failure(asked, draft.cause if draft else ""), self._while_thinking():
            reply = self._ask(asked, retries)
        if draft:
            self.open(draft)
        repaired = repair_calls(reply.items, self.window.call_ids)
        kept, notices = self._judge.review(repaired, self.window, lost_call=reply.lost_call)
        new = [for_dialect(item, self.dialect) for item in kept]
        step = self.account(reply, self.window)
        events = [*_events(repaired, self._attach), *notices]
        starting = choose(new)
        are_started = self.journal.add_step(self.window, step, new, events, starting)
        self.window.extend(new)
        self.replies += 1
        self.window.measured(step.length, step.usage.input_tokens)
        return list(starting) if are_started else []

    def side_request(
        self,
        post: Callable[[Window, Show, int], Reply],
        asked: Window,
        purpose: str,
        show: Show = lambda live: None,
        retries: int = errors.Transient.retries,
    ) -> Reply:
        """Sends a side request, which is stored and charged but adds nothing to the window."""
        self.budget.check()
        with self._charging_failure(asked, purpose):
            reply = post(asked, show, retries)
        step = self.account(reply, asked)._replace(purpose=purpose, request=reply.request)
        self.journal.add_step(self.window, step, [], [])
        return reply

    def recap(self) -> list[Item]:
        """Returns a log of the latest events, to stand in for a compaction that cannot be read."""
        return handoff(recap(self.journal.recent_events()))

    def account(self, reply: Reply, asked: Window) -> Step:
        """Charges a reply to the turn. What the provider did not count is estimated."""
        usage = reply.usage
        if usage is None or not usage.input_tokens:
            written = sum(item.tokens() for item in reply.items)
            usage = Usage(input_tokens=asked.tokens, output_tokens=written)
        self.budget.spend(usage)
        return Step(len(self.window.items), usage, reply.seconds)

    @contextmanager
    def _charging_failure(self, asked: Window, purpose: str) -> Iterator[None]:
        """Stores and charges a reply that ends early. `purpose` is set if `asked` is not open."""
        began = time.monotonic()
        try:
            yield
        finally:
            lost, self.model.lost = self.model.lost, []
            for usage in lost:
                seconds = (time.monotonic() - began) / len(lost)
                step = self.account(Reply([], usage, seconds), asked)
                request = encode_request(asked) if purpose else b""
                step = step._replace(purpose=purpose, request=request, cut_short=True)
                self.journal.add_step(self.window, step, [], [])

    def _ask(self, window: Window, retries: int) -> Reply:
        try:
            return self.model.respond(window, self._show, retries)
        except (Stopped, LimitReached, errors.ProviderError):
            if said := [each.text for each in self._live if each.kind == "agent_message"]:
                self.journal.add_events([AgentMessage(text=t, unfinished=True) for t in said])
            raise
        finally:
            self._live = ()

    def _show(self, live: Sequence[Live]) -> None:
        self._live = live
        self.journal.show(live)


def _events(reply: list[Item], attach: Attach) -> Iterator[Event]:
    for item in reply:
        if isinstance(item, Reasoning) and item.text.strip():
            yield Thought(text=item.text)
        elif isinstance(item, Message) and item.text.strip():
            yield AgentMessage(text=item.text, attachments=attach(item.text))
        elif isinstance(item, WebSearchCall):
            yield WebSearch(query=str(item.action.get("query") or item.action.get("url") or ""))
