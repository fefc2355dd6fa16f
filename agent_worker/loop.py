"""Runs one turn: asks the model, runs its tool calls, and repeats until it answers."""

from collections.abc import Callable
from dataclasses import dataclass

from agent_worker.answers.reminders import fail_if_exhausted
from agent_worker.calls import Calls
from agent_worker.compaction import Compactor
from agent_worker.conversation import Conversation
from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from agent_worker.history.items import Item
from agent_worker.journal import Inbox, Incoming
from agent_worker.lib.stop import Stop
from agent_worker.model.errors import SafetyStop
from agent_worker.prompt.briefing import Briefing
from agent_worker.recovery import Recovery
from agent_worker.rules import Rules


@dataclass
class Agent:
    conversation: Conversation
    briefing: Briefing
    calls: Calls
    compactor: Compactor
    inbox: Inbox
    stop: Stop
    before_step: Callable[[], None] = lambda: None

    def run_turn(self) -> str:
        """Returns the model's answer.

        Raises Stopped, Waiting, LimitReached, or another TreadleError that says what failed.
        After any of them, a later claim can go on from the history.
        """
        self.calls.resume()
        while True:
            window = self.conversation.window
            messages = self._read_inbox()
            if not (messages or window.open_requests):
                return window.answer
            self.stop.check_between_steps()
            if self.conversation.budget.steps and not messages:  # A retry has taken no step yet.
                fail_if_exhausted(self.conversation.window.items)
            self.conversation.budget.check()
            self.before_step()
            recovery = self._prepare(messages)
            started = recovery.step(self.calls.first_to_run)
            self.calls.run(started)

    def only_compact(self) -> str:
        """Compacts as a turn of its own, and leaves any request of a stopped turn unanswered."""
        context = self._context(self.inbox.rules())
        try:
            self.compactor.compact(context, by_hand=True)
        except SafetyStop as error:
            # Nothing more is sent. What was blocked is dropped, so that a person can go on.
            request = self.conversation.window.last_request
            self.conversation.open(self.compactor.start_over(context, request, error))
        compacts = [each for each in self.inbox.unread() if each.compact]
        self.conversation.add(self.briefing.take_notices(), compacts)
        return ""

    def _context(self, rules: Rules) -> list[Item]:
        """Returns the context messages, and shows people any change in the files behind them."""
        context = self.briefing.context(rules)
        if event := self.briefing.take_files_read(self.conversation.window):
            self.conversation.journal.add_events([event])
        return context

    def _read_inbox(self) -> list[Incoming]:
        """Returns users' unread messages, after carrying out any /compact among them."""
        unread = self.inbox.unread()
        if compacts := [each for each in unread if each.compact]:
            try:
                self.compactor.compact(self._context(self.inbox.rules()), by_hand=True)
            except SafetyStop:
                raise
            except TreadleError as error:
                text = self.briefing.masker.mask(f"Not compacted. {error}")
                self.conversation.journal.add_events([Notice(text=text)])
            self.conversation.add([], compacts)
        return [each for each in unread if not each.compact]

    def _prepare(self, messages: list[Incoming]) -> Recovery:
        """Compacts if necessary, and appends what the model has not been told yet."""
        rules = self.inbox.rules()
        context = self._context(rules)
        requests = self.briefing.requests(messages)
        self.compactor.apply_streamed(context)
        news = self.briefing.news(self.conversation.window)
        if rules.auto_compact and self.compactor.due([*news, *requests]):
            self.compactor.auto_compact(context, requests)
            news = []
        self.conversation.add([*news, *self.briefing.take_notices(), *requests], messages)
        return Recovery(self.conversation, self.compactor, context, may_compact=rules.auto_compact)
