"""Follows a thread on the terminal, and runs the workers if no other process does."""

import os
import signal
import time
from types import FrameType

from django.conf import settings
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
from webapp.threads.record import read_events
from webapp.workers.tasks import claims, start_workers_here

POLL_SECONDS = 0.1
_MARKS = {"completed": "[x]", "in_progress": "[>]", "pending": "[ ]"}


def follow(owner: User, thread: Thread, *, started_here: bool) -> Thread:
    """The thread as it is once its turn has ended, or a signal has ended the watching."""
    signals = _catch_signals()
    lock = None if settings.CONFIG.redis_url and team_has_workers() else WorkerLock()
    progress = Progress(_start_of_turn(visible_threads(owner).get(pk=thread.pk)))
    stopping = False
    while True:
        thread = visible_threads(owner).get(pk=thread.pk)
        progress.show(thread)
        if not thread.active:
            break
        if signals == [signal.SIGINT] and started_here:
            if not stopping:
                tell("Stopping. The work so far is kept.", "yellow")
                stop_turn(owner, thread)
                stopping = True
        elif signals:
            claims.hand_over(at_once=True)
            break
        if lock and lock.acquire(f"treadle run or wait, process {os.getpid()}"):
            start_workers_here()
            lock = None
        release_connection()
        time.sleep(POLL_SECONDS)
    # Other people's turns that ran here go on in whichever process takes the lock next.
    claims.hand_over(at_once=False)
    claims.wait()
    return visible_threads(owner).get(pk=thread.pk) if thread.active else thread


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
        self._held = ""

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


def _print(event: events.Event) -> None:
    match event:
        case events.CallStarted(tool="shell"):
            tell(f"$ {event.title}", "cyan")
        case events.CallFinished(outcome="ok", tool="apply_patch"):
            tell(f"Edited {event.title}", "green")
        case events.CallFinished(outcome="ok"):
            for step in event.plan:
                tell(f"{_MARKS[step.status]} {step.step}", "dim")
        case events.CallFinished():
            ending = f"exit {event.exit_code}" if event.exit_code else event.outcome
            last_line = event.output.strip().rpartition("\n")[2]
            tell(f"  {ending}: {last_line[:200]}", "red")
        case events.Notice():
            tell(event.text, "yellow")
        case events.TurnEnded(status="failed"):
            tell(event.error, "red")
        case events.TurnEnded(status="cancelled"):
            tell("Stopped.", "yellow")
