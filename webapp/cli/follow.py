"""Follows a thread on the terminal, and runs the workers if no other process does."""

import os
import signal
import time
from contextlib import ExitStack
from datetime import datetime
from types import FrameType

from django.conf import settings
from django.utils import timezone
from kombu.exceptions import OperationalError

from agent_worker import events
from agent_worker.errors import TreadleError
from webapp.accounts.models import User
from webapp.celery import app
from webapp.cli.home import WorkerLock
from webapp.cli.terminal import tell
from webapp.database import release_connection
from webapp.threads.actions import stop_turn
from webapp.threads.models import Thread, visible_threads
from webapp.threads.queue import why_waiting
from webapp.threads.record import read_events
from webapp.workers.tasks import claims, workers_here

POLL_SECONDS = 0.1
_MARKS = {"completed": "[x]", "in_progress": "[>]", "pending": "[ ]"}


def follow(owner: User, thread: Thread, workers: ExitStack, *, started_here: bool) -> Thread:
    """The thread once its turn has ended or waits, or a signal has ended the watching.

    Workers that this starts run until `workers` is closed.
    """
    signals = _catch_signals()
    lock = None if settings.CONFIG.redis_url and team_has_workers() else WorkerLock()
    progress = Progress(_start_of_turn(visible_threads(owner).get(pk=thread.pk)))
    stopping = False
    while True:
        thread = visible_threads(owner).get(pk=thread.pk)
        progress.show(thread)
        if not thread.active:
            return thread
        if signals == [signal.SIGINT] and started_here:
            if not stopping:
                tell("Stopping. The work so far is kept.", "yellow")
                stop_turn(owner, thread)
                stopping = True
        elif signals:
            claims.hand_over(at_once=True)
            claims.wait()
            return visible_threads(owner).get(pk=thread.pk)
        if lock and lock.acquire(f"treadle run or wait, process {os.getpid()}"):
            workers.enter_context(workers_here())
            lock = None
        release_connection()
        time.sleep(POLL_SECONDS)


def _catch_signals() -> list[int]:
    """A list that grows with each signal. The second one hands every turn over at once."""
    signals: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        signals.append(number)
        if signals[1:]:
            claims.hand_over(at_once=True)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, note)
    return signals


def team_has_workers() -> bool:
    try:
        return bool(app.control.ping(timeout=1, limit=1))
    except OperationalError as error:
        raise TreadleError(f"Redis cannot be reached: {error} Check REDIS_URL.") from None


def _start_of_turn(thread: Thread) -> int:
    """The number of the last event before the current turn."""
    assert thread.turn is not None
    before = thread.events.filter(created_at__lt=thread.turn.created_at).order_by("number").last()
    return before.number if before else 0


class Progress:
    def __init__(self, cursor: int) -> None:
        self._cursor = cursor
        self._held = self._waits = ""
        self._busy_until: datetime | None = None

    def show(self, thread: Thread) -> None:
        for number, event in read_events(thread, self._cursor):
            self._cursor = number
            # The last message is the answer, which goes to stdout, so each waits for what follows.
            if self._held and not (
                isinstance(event, events.TurnEnded) and event.status == "completed"
            ):
                tell(self._held)
            self._held = event.text if isinstance(event, events.AgentMessage) else ""
            _print(event)
        if (waits := why_waiting(thread)) and waits != self._waits:
            tell(waits, "yellow")
        self._waits = waits
        busy = thread.model.provider.busy_until
        if (
            busy
            and busy != self._busy_until
            and (left := (busy - timezone.now()).total_seconds()) > 0
        ):
            tell(f"The provider is busy or is limiting the rate. Waiting {left:.0f} s.", "yellow")
        self._busy_until = busy


def _print(event: events.Event) -> None:
    match event:
        case events.CallStarted(tool=tool) if tool not in ("apply_patch", "update_plan"):
            tell(f"$ {event.title}", "cyan")
        case events.CallFinished():
            _print_result(event)
        case events.Approval(decision=None):
            rights = ["write to the workspace"] * event.write + [f"reach {h}" for h in event.hosts]
            tell(f"Needs approval{' to ' * bool(rights)}{', '.join(rights)}:", "yellow")
            tell("\n".join(filter(None, [event.patch or event.title, event.reason])))
        case events.HostSeen(allowed=False):
            tell(f"Blocked {event.host}. {event.reason}", "yellow")
        case events.Compacted():
            tell(f"Compacted from {event.tokens_before:,} to {event.tokens_after:,} tokens", "dim")
        case events.Notice():
            tell(event.text, "yellow")
        case events.TurnEnded(status="failed"):
            tell(event.error, "red")
        case events.TurnEnded(status="cancelled"):
            tell(event.error or "Stopped.", "yellow")


def _print_result(event: events.CallFinished) -> None:
    if event.outcome != "ok":
        ending = f"exit {event.exit_code}" if event.exit_code else event.outcome
        shown = 30 if event.tool in ("script", "check") else 1
        lines = event.output.strip().split("\n")[-shown:]
        tell(f"  {ending}: " + "\n".join(line[:200] for line in lines), "red")
    elif event.tool == "apply_patch":
        tell(f"Edited {event.title}", "green")
    for step in event.plan:
        tell(f"{_MARKS[step.status]} {step.step}", "dim")
