"""Shows a task's turn on the terminal as it runs, and handles Ctrl-C."""

import signal
from datetime import UTC, datetime

from agent_worker import events
from agent_worker.environment.check_output import is_for_comparison
from agent_worker.errors import TreadleError
from agent_worker.events import EDITING_TOOLS
from webapp.api.schemas import Task
from webapp.cli.backend import Backend, Watch
from webapp.cli.signals import catch_signals
from webapp.cli.terminal import tell

_VERBS = {
    "browser": "Browser:",
    "check": "Check:",
    "read_file": "Read",
    "report_finding": "Finding:",
    "resolve_finding": "Close",
    "read_diff": "Read",
    "reproduction": "Reproduction:",
}
_MARKS = {"completed": "[x]", "in_progress": "[>]", "pending": "[ ]"}


def follow(backend: Backend, task: Task, watch: Watch, *, started_here: bool) -> Task:
    """Prints the turn's progress, and returns the task when the turn ends or waits.

    A signal or a lost connection makes it return early.
    """
    signals, progress, stopping = catch_signals(watch.hurry), Progress(), False
    try:
        while True:
            news, now = watch.poll()
            for event in news:
                progress.show(event)
            if now:
                progress.show_delays(task := now)
                progress.show_attempts(task)
                if not task.active:
                    return task
            if signals == [signal.SIGINT] and started_here:
                if not stopping:
                    tell("Stopping. The work so far is kept.", "yellow")
                    backend.stop(task)
                    stopping = True
            elif signals:
                return watch.leave() or task
    except TreadleError as error:  # The task goes on, so a script still needs its id.
        tell(str(error), "red")
        return task.model_copy(update={"error": str(error)})


class Progress:
    def __init__(self) -> None:
        self._held = ""
        self._delay: str | None = None
        self._busy_until: datetime | None = None
        self._attempts: dict[int, str] = {}
        self._comparing = False

    def show(self, event: events.Event) -> None:
        # The last message is the answer, which goes to stdout, so each waits for what follows.
        if self._held and not (isinstance(event, events.TurnEnded) and event.status == "completed"):
            tell(self._held)
        self._held = event.text if isinstance(event, events.AgentMessage) else ""
        _print(event)

    def show_attempts(self, task: Task) -> None:
        """Prints each change of an attempt's state, as their events would be a jumble."""
        for each in task.attempts if task.awaits_pick else []:
            if self._attempts.get(each.number) != each.outcome:
                self._attempts[each.number] = each.outcome
                line = f"Attempt {each.number}, {each.model.name}: {each.outcome_label}"
                if each.status == "waiting":
                    tell(f"{line}. See what for: treadle wait {each.short_id}", "yellow")
                else:
                    tell(line, "dim")
        have_ended = all(a.status in ("completed", "failed", "cancelled") for a in task.attempts)
        comparing = task.awaits_pick and task.active and have_ended
        if comparing and not self._comparing:
            tell("Comparing the attempts.", "dim")
        self._comparing = comparing

    def show_delays(self, task: Task) -> None:
        if task.delay and task.delay != self._delay:
            tell(task.delay, "yellow")
        if (busy := task.provider_busy_until) and busy != self._busy_until:
            left = max(1, (busy - datetime.now(UTC)).total_seconds())
            tell(f"The provider is busy or is limiting the rate. Waiting {left:.0f} s.", "yellow")
        self._delay, self._busy_until = task.delay, busy


def _print(event: events.Event) -> None:
    match event:
        case events.CallStarted() | events.TerminalCommand(is_start=True):
            _print_start(event)
        case events.CallFinished():
            _print_result(event)
        case events.Approval(decision=None):
            print_question(event)
        case events.HostSeen(allowed=False):
            tell(f"Blocked {event.host}. {event.reason}", "yellow")
        case events.Compacted():
            tell(f"Compacted from {event.tokens_before:,} to {event.tokens_after:,} tokens", "dim")
        case events.InstructionsRead():
            tell(f"Instructions: {event.summary}", "dim")
        case events.Repair() | events.Edited():
            has_failed = isinstance(event, events.Repair) and event.state == "failed"
            tell(event.summary, "yellow" if has_failed else "dim")
        case events.Notice():
            tell(event.text, "yellow")
        case events.TurnEnded(status="failed" | "cancelled"):
            tell(event.error or "Stopped.", "red" if event.status == "failed" else "yellow")


def print_question(event: events.Approval) -> None:
    if event.pause:
        tell(f"Paused. {event.title}", "yellow")
        return
    rights = ["write to the workspace"] if event.write else []
    rights += [f"reach {host}" for host in event.hosts]
    purpose = f" to {', '.join(rights)}" if rights else ""
    tell(f"Needs approval{purpose}:", "yellow")
    tell("\n".join(filter(None, [event.patch or event.title, event.reason])))


def _print_start(event: events.CallStarted | events.TerminalCommand) -> None:
    if isinstance(event, events.TerminalCommand):
        tell(f"{event.author} $ {event.title}", "cyan")
    elif event.tool not in (*EDITING_TOOLS, "update_plan"):
        tell(f"{_VERBS.get(event.tool, '$')} {event.title}", "cyan")


def _print_result(event: events.CallFinished) -> None:
    if event.outcome != "ok" and event.tool in EDITING_TOOLS:
        # The cause comes first. What follows it quotes the file.
        cause = event.output.strip().partition("\n")[0][:200]
        tell(f"Could not edit {event.title}\n  {cause}", "red")
    elif event.outcome != "ok":
        ending = f"exit {event.exit_code}" if event.exit_code else event.outcome
        is_news = event.outcome != "interrupted" and not is_for_comparison(event)
        shown = 30 if is_news and event.tool in ("script", "check") else 1
        lines = event.output.strip().split("\n")[-shown:]
        said = "\n".join(line[:200] for line in lines)
        tell(f"  {ending}: {said}" if said else f"  {ending}", "red" if is_news else "dim")
    elif event.tool == "check":
        tell("  passed", "green")
    elif event.tool in EDITING_TOOLS:
        tell(f"Edited {event.title}", "green")
    for step in event.plan:
        tell(f"{_MARKS[step.status]} {step.step}", "dim")
