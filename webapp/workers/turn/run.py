"""Runs a claimed turn: keeps its lease alive, does its kind of work, and records how it ended."""

import time
from contextlib import suppress

from django.db.models import F

from agent_worker.calls import Waiting
from agent_worker.errors import TreadleError
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Reason, Stop, Stopped
from agent_worker.limits import LimitReached
from webapp.lib import disk
from webapp.lib.db.connections import is_outage, release_connection
from webapp.threads import record
from webapp.threads.models import Status, Thread
from webapp.workers import kinds
from webapp.workers.kept.turns import holding_sandbox
from webapp.workers.turn.context import HandedBack, TurnContext
from webapp.workers.turn.failures import explain_failure
from webapp.workers.turn.journal import DatabaseJournal
from webapp.workers.turn.lease import Lease, LeaseLost
from webapp.workers.turn.setbacks import count_setback
from webapp.workers.turn.spending import Paused, record_pause

Ending = str | Exception
"""The turn's answer, or what interrupted it."""


def run_claim(lease: Lease, stop: Stop) -> None:
    """Runs the turn. If the lease is lost, it writes no more, and the sweeper requeues the turn."""
    journal, masker, began = DatabaseJournal(lease, stop), Masker(), time.monotonic()
    if lease.thread.stop_requested:
        stop.request(Reason.CANCELLED)
    with suppress(LeaseLost), lease.kept_alive(stop, journal.repeat_live):
        ending: Ending
        try:
            disk.require_room()
            masker = record.masker_for(lease.thread)
            with holding_sandbox(lease):
                ending = kinds.run(TurnContext(lease, journal, masker, stop))
        except LeaseLost:
            raise
        except Exception as error:
            ending = error
        disk.spend_reserve_if_full()
        release_connection()  # It may be the broken one.
        seconds = time.monotonic() - began
        disk.retry_until_stored(lambda: _end_claim(lease, ending, masker, seconds))


def _end_claim(lease: Lease, ending: Ending, masker: Masker, seconds: float) -> None:
    """Records the ending. That also ends the lease, so a retry cannot take effect twice."""
    with lease.writing() as thread:
        thread.turns.filter(pk=lease.turn.pk).update(worked_seconds=F("worked_seconds") + seconds)
        if is_outage(ending):
            error = count_setback(thread, is_outage=True)
            ending = TreadleError(error) if error and not thread.stop_requested else HandedBack()
        _record_ending(thread, ending, masker)


def _record_ending(thread: Thread, ending: Ending, masker: Masker) -> None:
    match ending:
        case str():
            record.end_turn(thread, Status.COMPLETED, answer=ending)
        case Stopped() | Waiting() | Paused() | HandedBack() if thread.stop_requested:
            record.end_turn(thread, Status.CANCELLED)
        case Paused():  # Also with a message waiting: its writer has not seen the amount.
            record_pause(thread, ending)
        case Waiting() if not thread.inbox.filter(compact=False).exists():
            record.ask(thread, ending.question)
        case Stopped() | Waiting() | HandedBack():
            # There is more to do, or a new message has made the question obsolete.
            record.set_status(thread, Status.QUEUED)
        case LimitReached():
            record.end_turn(thread, Status.CANCELLED, error=str(ending))
        case _:
            error = masker.mask(explain_failure(thread, ending))
            record.end_turn(thread, Status.FAILED, error=error)
