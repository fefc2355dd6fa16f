"""Runs tool calls, in parallel where that is safe, asking for approval where it is required."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import takewhile

from agent_worker.conversation import Conversation
from agent_worker.events import Approval, CallFinished, CallStarted, Live
from agent_worker.history import items
from agent_worker.history.window import Window
from agent_worker.journal import NO_CALLS, Inbox, Journal, Starting
from agent_worker.repeats import Repeats
from agent_worker.sandbox.protocol import Rights
from agent_worker.tools import Result, Tool, Toolbox, ToolSpec
from agent_worker.tools.toolbox import parse_call

MAX_AT_ONCE = 8

INTERRUPTED = (
    "Interrupted: the worker stopped while this call was running. It may have taken effect in "
    "part or in full, so look before you repeat it."
)
NOT_RUN = "Not run: the turn was stopped before this call began."
OVERTAKEN = "Not run: it needs approval, and the user has sent a message instead. Read that first."
DENIED = "Not run: the user denied it. Do not try to get the same effect in another way."
RELAUNCHED = "The sandbox was restarted for this call, so background processes have ended.\n"


class Waiting(Exception):
    """The turn cannot go on until a person has answered."""

    def __init__(self, question: Approval) -> None:
        super().__init__(question.key)
        self.question = question


def close_open_calls(
    journal: Journal, window: Window, specs: Sequence[ToolSpec], *, unstarted_too: bool
) -> None:
    """Gives outputs to calls that will not run, since providers refuse a call without one."""
    for position, call in list(window.open_calls.items()):
        was_started = position in window.started
        if was_started or unstarted_too:
            result = Result(INTERRUPTED if was_started else NOT_RUN, "interrupted")
            output = items.output(call, result.for_model(), "", [])
            event = result.event(_started(_key(window, position), call, parse_call(call, specs)))
            journal.finish_call(window, output, event)
            window.extend([output])


def _started(key: str, call: items.Call, tool: Tool) -> CallStarted:
    return CallStarted(key=key, tool=call.name, title=tool.title())


def _key(window: Window, position: int) -> str:
    return f"{window.number}-{position}"


class Calls:
    def __init__(self, conversation: Conversation, tools: Toolbox, inbox: Inbox) -> None:
        self._conversation = conversation
        self._journal: Journal = conversation.journal
        self._tools = tools
        self._tool_context = tools.context
        self._inbox = inbox
        self._repeats = Repeats()
        self._live: dict[int, str] = {}
        self._images: list[bytes] = []

    @property
    def _window(self) -> Window:
        return self._conversation.window

    def close(self, *, unstarted_too: bool) -> None:
        close_open_calls(
            self._journal, self._window, self._tools.specs, unstarted_too=unstarted_too
        )

    def resume(self) -> None:
        """Takes up an earlier claim's count of repeats, and runs the calls that it left waiting."""
        if self._window.open_requests:
            self._repeats.recall(self._journal.recent_events())
        if self._window.open_calls:
            position = next(iter(self._window.open_calls))
            self._recall_images(position)
            # A refusal stands, even if the rules have since stopped asking.
            answer = self._inbox.decided(self._key(position))
            if answer and answer.decision in ("denied", "withdrawn"):
                self._refuse(position, answer)
            self.run()

    def first_to_run(self, reply: Sequence[items.Item]) -> Starting:
        """Returns those of a reply's calls that `run` would start first, with nobody asked."""
        numbered = enumerate(reply, len(self._window.items))
        calls = {p: item for p, item in numbered if isinstance(item, items.Call)}
        if not calls or self._inbox.rules() != self._tool_context.rules:
            return NO_CALLS
        tools = {p: self._tools.parse(call) for p, call in calls.items()}
        if next(iter(tools.values())).question("", self._tool_context.rules):
            return NO_CALLS
        return {p: _started(self._key(p), calls[p], tools[p]) for p in self._together(tools)}

    def run(self, started: Sequence[int] = ()) -> None:
        """Runs all open calls, of which `started` have just been marked as that.

        Raises Waiting at one that needs approval, leaving it unstarted.
        """
        if started:  # Parsed again, since that write may have found ZDR turned on.
            self._run({p: self._tools.parse(self._window.open_calls[p]) for p in started})
        while self._window.open_calls and not self._tool_context.stop.requested:
            self._tool_context.follow(self._inbox.rules())
            tools = {p: self._tools.parse(call) for p, call in self._window.open_calls.items()}
            position, first = next(iter(tools.items()))
            if question := first.question(self._key(position), self._tool_context.rules):
                self._run_if_allowed(position, first, question)
            else:
                self._start_and_run(self._together(tools))
        self.close(unstarted_too=True)
        if self._images:
            self._conversation.add(
                [items.message("user", "What your tools returned:", images=self._images)]
            )
            self._images = []
        if self._has_message():
            self._repeats.clear()
        self._repeats.check()

    def _has_message(self) -> bool:
        return any(not each.compact for each in self._inbox.unread())

    def _together(self, tools: dict[int, Tool]) -> dict[int, Tool]:
        """Returns the first of these calls, with those after it that can run beside it."""
        first = list(tools.items())[:MAX_AT_ONCE]
        return dict(takewhile(self._can_join, first)) or dict(first[:1])

    def _can_join(self, entry: tuple[int, Tool]) -> bool:
        return entry[1].parallel and not entry[1].question("", self._tool_context.rules)

    def _run_if_allowed(self, position: int, tool: Tool, question: Approval) -> None:
        answer = self._inbox.decided(question.key)
        if answer is None and not self._has_message():
            raise Waiting(question)
        if answer is None or answer.decision in ("denied", "withdrawn"):
            self._refuse(position, answer)
        else:
            usual, sandbox = self._tool_context.rules.rights, self._tool_context.sandbox
            granted = Rights(usual.write or answer.write, usual.hosts | set(answer.hosts))
            try:
                remark = RELAUNCHED if sandbox.set_rights(granted) else ""
                self._start_and_run({position: tool}, remark)
            finally:
                sandbox.set_rights(usual)

    def _refuse(self, position: int, answer: Approval | None) -> None:
        text = DENIED if answer and answer.decision == "denied" else OVERTAKEN
        said = f" They said: {answer.message}" if answer and answer.message else ""
        tool = self._tools.parse(self._window.open_calls[position])
        self._finish(position, tool, Result(text + said, "interrupted"))

    def _recall_images(self, position: int) -> None:
        """Reloads the images of the reply's earlier calls, which must follow its last output."""
        if not self._conversation.dialect.images_in_outputs:
            before = range(position - 1, -1, -1)
            same_reply = takewhile(lambda p: isinstance(self._window.items[p], items.Call), before)
            keys = set(map(self._key, same_reply))
            finished = (e for e in self._journal.recent_events() if isinstance(e, CallFinished))
            self._images = [
                self._journal.image(e.image) for e in finished if e.image and e.key in keys
            ]

    def _start_and_run(self, tools: dict[int, Tool], remark: str = "") -> None:
        self._journal.start_calls(self._window, {p: self._started(p, tools[p]) for p in tools})
        self._run(tools, remark)

    def _run(self, tools: dict[int, Tool], remark: str = "") -> None:
        self._window.started.update(tools)
        jobs = [partial(self._tools.run, tool, partial(self._show, p)) for p, tool in tools.items()]
        with ThreadPoolExecutor(len(jobs)) if len(jobs) > 1 else nullcontext() as pool:
            results = pool.map(lambda job: job(), jobs) if pool else [jobs[0]()]
            # Results are stored in the order of the calls, whichever ends first.
            for position, result in zip(tools, results, strict=True):
                result.preface = remark + result.preface
                self._finish(position, tools[position], result)

    def _finish(self, position: int, tool: Tool, result: Result) -> None:
        event = result.event(self._started(position, tool))
        images = result.images
        result.preface = self._repeats.note(event, images) + result.preface
        if images:
            event.image = self._journal.keep_image(images[0])
        if not self._conversation.dialect.images_in_outputs:
            self._images += images
            images = []
        tag = items.PLAN if result.plan else ""
        output = items.output(self._window.open_calls[position], result.for_model(), tag, images)
        self._journal.finish_call(self._window, output, event)
        self._window.extend([output])
        self._live.pop(position, None)
        if self._live:
            self._show(position, "")

    def _show(self, position: int, text: str) -> None:
        if text:
            self._live[position] = text
        self._journal.show([Live("output", each) for _, each in sorted(self._live.copy().items())])

    def _started(self, position: int, tool: Tool) -> CallStarted:
        return _started(self._key(position), self._window.open_calls[position], tool)

    def _key(self, position: int) -> str:
        return _key(self._window, position)
