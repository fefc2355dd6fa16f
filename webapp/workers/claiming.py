"""Answers a wake-up: claims the fairest turn that this process has room for, and runs it."""

import logging
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models.functions import Now

from agent_worker.lib.stop import Stop
from webapp.lib import disk
from webapp.lib.db.connections import release_connection
from webapp.lib.db.prepared import any_where
from webapp.lib.log_format import logging_with
from webapp.threads.live import announce
from webapp.threads.models import Thread
from webapp.threads.queue import fairest, is_interrupted, note_refusal, startable
from webapp.threads.sandboxes import holder_of
from webapp.workers.headroom import shortage
from webapp.workers.kept.keeper import make_room, would_interrupt
from webapp.workers.kept.opening import is_requested, open_requested
from webapp.workers.kept.registry import registry
from webapp.workers.pacing import starts, takeovers
from webapp.workers.process import WORKER_ID, claims
from webapp.workers.turn.lease import Lease
from webapp.workers.turn.run import run_claim
from webapp.workers.upkeep.retention import remove_erased_workspaces

log = logging.getLogger(__name__)

FIRST_CHANCE = timedelta(seconds=6)


def wake_up(thread_id: str) -> None:
    try:
        run_turn(thread_id)
    except Exception:  # Celery would log its message, which may quote content.
        log.exception("The claim of thread %s failed.", thread_id)


def run_turn(thread_id: str) -> None:
    """Claims a queued turn and runs it, or opens a requested sandbox, if there is room."""
    woken = UUID(thread_id)
    try:
        with claims.tracking() as stop, _place_for(woken):
            if claims.closing.is_set():
                return
            if lease := _claim_fairly(woken):
                _run(lease, stop)
            elif registry.is_keeping and is_requested(woken) and _has_room_to_open(woken):
                with claims.taking_slot(woken), logging_with(thread_id=thread_id):
                    open_requested(woken, stop)
    finally:
        connection.close()


def _place_for(woken: UUID) -> AbstractContextManager[None]:
    """Returns a place among the turns that start. A person's request for a sandbox needs none."""
    pacer = starts
    if starts.has_line or starts.is_full:
        if is_requested(woken):
            return nullcontext()
        if is_interrupted(woken):
            pacer = takeovers
        release_connection()
    return pacer.place()


def _run(lease: Lease, stop: Stop) -> None:
    ids = {"thread_id": str(lease.thread.pk), "turn_id": lease.turn.pk}
    try:
        with claims.taking_slot(lease.thread.pk), logging_with(**ids):
            run_claim(lease, stop)
    finally:
        _after_claim(lease.thread)


def _claim_fairly(woken: UUID) -> Lease | None:
    """Claims the fairest turn, not always the woken one, so no team's queue holds up others."""
    with claims.answering(woken) as is_first:
        if not is_first or (chosen := fairest(woken)) is None:
            return None
        if chosen != woken and _pass_to_owner(chosen):
            chosen = woken
        if _pass_to_owner(chosen) or _is_better_left(chosen):
            return None
        # A turn that is to stop only saves its work, and must not wait for that.
        lack = shortage() and make_room()
        if lack and not Thread.objects.filter(pk=chosen, stop_requested=True).exists():
            disk.spend_reserve_if_full()
            note_refusal(woken, lack)
            return None
        lease = Lease.claim(str(chosen))
    if chosen != woken:
        announce.wake_worker(woken)
    return lease


def _pass_to_owner(thread_id: UUID) -> bool:
    """Wakes the worker that has the thread's sandbox, and says whether that is another one."""
    owner = holder_of(thread_id) if settings.CONFIG.redis_url else None
    if owner is None or owner == WORKER_ID:
        return False
    announce.wake_worker(thread_id, owner)
    return True


def _is_better_left(thread_id: UUID) -> bool:
    """Gives other workers a first chance at a turn that would end a sandbox in use here."""
    if not (settings.CONFIG.redis_url and would_interrupt(thread_id)):
        return False
    return Thread.objects.filter(pk=thread_id, active_at__gt=Now() - FIRST_CHANCE).exists()


def _has_room_to_open(thread_id: UUID) -> bool:
    """Makes room for a person's sandbox, but not at the cost of one that someone is using."""
    return not (would_interrupt(thread_id) or make_room(even_in_use=False))


def _after_claim(thread: Thread) -> None:
    """Removes what an erased thread has left, and wakes the turns that waited for its slot."""
    if any_where(Thread, pk=thread.pk, erased_at__isnull=False):
        thread.delete_files()  # Any that this claim wrote before it noticed.
        remove_erased_workspaces()
    if thread.team.max_running:
        for pk in startable(thread.team_id).get(thread.team_id, []):
            announce.wake_worker(pk)
