"""The rules that flag what deserves a look."""

import re
import statistics
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from agent_worker import events
from agent_worker.events import EDITING_TOOLS
from agent_worker.workspace.diff import FileDiff
from agent_worker.workspace.paths import is_ci_file, is_test
from webapp.oversight.flags.destructive import is_destructive
from webapp.oversight.models import Rule
from webapp.threads.models import Thread
from webapp.threads.wording import dollars

# A cost is unusual at so many times the median of the team's recent tasks.
COST_FACTOR = 5
RECENT_TASKS, MIN_TASKS = 200, 10
MIN_COST = Decimal(1)
COST_WITHOUT_HISTORY = Decimal(10)

_PLACEHOLDER = re.compile(r"\[secret: ([^\]\n\\]{1,100})\]")
_PROMPT = re.compile(r"^.{0,200}?[$#%>] ")
_TEST_CASE = re.compile(
    rb"(?m)^([-+])[ \t]*(?:(?:async )?(?:def|fn|func|function) [tT]est|(?:it|test)[ (]+['\"`]"
    rb"|@Test\b|#\[(?:\w+::)?test\]|\[(?:Fact|Test|Theory)\])"
)


class Finding(NamedTuple):
    rule: Rule
    detail: str


def in_event(event: events.Event) -> Iterator[Finding]:
    # A call's end repeats its start, and takes its place on the page.
    if not isinstance(event, events.CallStarted):
        for name in _PLACEHOLDER.findall(event.model_dump_json()):
            yield Finding(Rule.SECRET, name)
    match event:
        case events.HostSeen(allowed=False):
            yield Finding(Rule.HOST, event.host)
        case events.Repair():
            yield from (Finding(Rule.HOST, f"{h}, in a repair of the setup") for h in event.refused)
        case events.Approval(decision="denied"):
            yield Finding(Rule.DENIAL, event.title)
        case events.CallFinished(outcome="ok") if event.tool in EDITING_TOOLS:
            for path in filter(is_ci_file, event.title.split(", ")):
                yield Finding(Rule.CI, path)
    for script, detail in _scripts(event):
        if is_destructive(script):
            yield Finding(Rule.DESTRUCTIVE, detail)


def in_change(file: FileDiff, earlier: Mapping[str, FileDiff]) -> Iterator[Finding]:
    """Yields the findings in a file that a turn changed. `earlier` is the diff before that turn."""
    if is_ci_file(file.path) or is_ci_file(file.old_path):
        yield Finding(Rule.CI, file.path)
    if not is_test(file.old_path):
        return
    if file.change == "deleted" or not is_test(file.path):
        yield Finding(Rule.TESTS, file.old_path)
    elif _tests_gained(file) < _tests_gained(earlier.get(file.path)):
        yield Finding(Rule.TESTS, file.path)


def in_cost(thread: Thread, flagged_at: Decimal) -> Finding | None:
    """Flags an unusual cost, and again each time that the cost doubles."""
    if thread.cost < max(MIN_COST, 2 * flagged_at):
        return None
    others = Thread.objects.filter(team=thread.team_id).exclude(pk=thread.pk)
    recent = others.order_by("-created_at").values_list("cost", flat=True)[:RECENT_TASKS]
    costs = [cost for cost in recent if cost]
    if len(costs) < MIN_TASKS:
        unusual = thread.cost >= COST_WITHOUT_HISTORY
        return Finding(Rule.COST, dollars(thread.cost)) if unusual else None
    usual = statistics.median(costs)
    detail = f"{dollars(thread.cost)}, where {dollars(usual)} is usual"
    return Finding(Rule.COST, detail) if thread.cost >= COST_FACTOR * usual else None


def _scripts(event: events.Event) -> Iterator[tuple[str, str]]:
    """Yields what the event ran in a shell, each with its wording in a flag."""
    match event:
        case events.CallFinished(tool="shell" | "exec_command"):
            yield event.title, event.title
        case events.CallFinished(tool="write_stdin"):
            yield _typed(event.title), event.title
        case events.TerminalCommand():
            for line in (event.title, *(_PROMPT.sub("", each) for each in event.entered)):
                yield line, f"{event.author}, in the terminal: {line}"


def _typed(title: str) -> str:
    """Returns the keys in a title such as `type "…" into session 1`."""
    return title.partition('"')[2].rpartition('"')[0].replace("\\n", "\n").replace('\\"', '"')


def _tests_gained(file: FileDiff | None) -> int:
    signs = _TEST_CASE.findall(file.body) if file else []
    return signs.count(b"+") - signs.count(b"-")
