"""The Celery task, and the life of a process that runs it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from importlib import import_module
from typing import Any
from uuid import UUID

from celery import bootsteps
from celery.signals import worker_init, worker_ready, worker_shutdown, worker_shutting_down
from django.conf import settings
from django.db import connection
from django.db.backends.signals import connection_created
from django.db.models.functions import Now
from structlog.contextvars import bound_contextvars

from agent_worker.lib.stop import Stop
from agent_worker.lib.tuning import allow_open_files, tune_gc
from webapp.celery import RUN_TURN, app, own_queue
from webapp.lib import disk, temp_files
from webapp.lib.db.connections import release_connection
from webapp.lib.db.prepared import any_where
from webapp.lib.periodic import every
from webapp.threads.live import announce
from webapp.threads.models import Thread
from webapp.threads.queue import fairest, interrupted, note_refusal, startable
from webapp.threads.sandboxes import holder_of, owned
from webapp.workers import kinds
from webapp.workers.headroom import shortage
from webapp.workers.kept.keeper import Keeper, end_all, make_room, would_interrupt
from webapp.workers.kept.opening import is_requested, open_requested
from webapp.workers.kept.registry import registry
from webapp.workers.pacing import starts, takeovers
from webapp.workers.process import WORKER_ID, claims
from webapp.workers.services.registry import listen
from webapp.workers.turn.lease import Lease
from webapp.workers.turn.run import run_claim
from webapp.workers.upkeep.orphans import remove_orphaned_files, remove_orphaned_sandboxes
from webapp.workers.upkeep.reclaim import keep_reclaiming
from webapp.workers.upkeep.retention import WATCH_SECONDS, ErasureWatch, remove_erased_workspaces
from webapp.workers.upkeep.scheduler import start_periodic_jobs
from webapp.workers.upkeep.sweeper import (
    SWEEP_SECONDS,
    Sweeper,
    extend_leases_after_restart,
    release_abandoned,
    release_lost_sandboxes,
)
from webapp.workers.workspace.backend import get_backend

log = logging.getLogger(__name__)

ORPHAN_SECONDS = 60
FIRST_CHANCE = timedelta(seconds=6)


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
                with claims.taking_slot(woken), bound_contextvars(thread_id=thread_id):
                    open_requested(woken, stop)
    finally:
        connection.close()


def _place_for(woken: UUID) -> AbstractContextManager[None]:
    """Returns a place among the turns that start. A person's request for a sandbox needs none."""
    pacer = starts
    if starts.has_line or starts.is_full:
        if is_requested(woken):
            return nullcontext()
        if interrupted().filter(pk=woken).exists():
            pacer = takeovers
        release_connection()
    return pacer.place()


def _run(lease: Lease, stop: Stop) -> None:
    ids = {"thread_id": str(lease.thread.pk), "turn_id": lease.turn.pk}
    try:
        with claims.taking_slot(lease.thread.pk), bound_contextvars(**ids):
            run_claim(lease, stop)
    finally:
        _after_claim(lease.thread)


@app.task(name=RUN_TURN)
def _wake_up(thread_id: str) -> None:
    try:
        run_turn(thread_id)
    except Exception:  # Celery would log its message, which may quote content.
        log.exception("The claim of thread %s failed.", thread_id)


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


@worker_init.connect
def prepare(**_: Any) -> None:
    with suppress(OSError):  # A full disk must not skip the rest. `tidy_host` tries again.
        temp_files.use_own_temp_folder()
    connection_created.connect(extend_leases_after_restart)
    import_module("agent_worker.model.transport")  # Or the first turn would wait for it.
    if settings.CONFIG.redis_url:
        app.amqp.queues.select([app.conf.task_default_queue, own_queue(WORKER_ID)])
    allow_open_files(settings.CONFIG.concurrency)
    tune_gc()


def tidy_host() -> None:
    temp_files.clear_temp_folders()
    temp_files.use_own_temp_folder()
    disk.keep_reserve()


def remove_orphans() -> None:
    remove_orphaned_sandboxes(get_backend())


@worker_ready.connect
def load_kinds(**_: Any) -> None:
    kinds.load_all()


@worker_ready.connect
def start_sweeper(*, delay: float = 0, **_: Any) -> None:
    every(WATCH_SECONDS)(tidy_host)
    every(ORPHAN_SECONDS)(remove_orphans)
    every(SWEEP_SECONDS)(Sweeper().sweep)
    every(WATCH_SECONDS)(ErasureWatch().look)
    start_periodic_jobs(claims.closing, delay)
    announce.publisher.hear_watchers()
    reclaiming = (claims.closing, remove_orphaned_files)
    threading.Thread(target=keep_reclaiming, args=reclaiming, daemon=True).start()


@worker_ready.connect
def start_keeping(**_: Any) -> None:
    """Has this process keep sandboxes between turns."""
    if settings.CONFIG.keep_sandbox_minutes:
        listen()
        registry.is_keeping = True
        threading.Thread(target=Keeper().watch, daemon=True).start()


@worker_shutting_down.connect
def hand_over(**_: Any) -> None:
    claims.drain()


@worker_shutdown.connect
def save_sandboxes(**_: Any) -> None:
    end_all()


@contextmanager
def workers_here(*, is_server: bool = False) -> Iterator[None]:
    """Runs a Celery worker on threads of this process, which must hold the home's lock.

    Only a server keeps sandboxes. At the end, the running turns finish their step and go back to
    the queue, and the kept sandboxes are saved and ended.
    """
    if not (settings.CONFIG.redis_url or settings.CONFIG.database_url):
        # Nobody else can be working on this database, so no lease need run out first.
        release_abandoned(Thread.objects.all(), may_be_frozen=False)
        release_lost_sandboxes(owned(), may_be_frozen=False)
    worker = app.WorkController(without_heartbeat=True)
    consumer = threading.Thread(target=worker.start, daemon=True)
    if is_server:
        load_kinds()
        start_keeping()
    consumer.start()
    # A command has a turn to start, which the jobs' first round would hold up.
    start_sweeper(delay=0 if is_server else SWEEP_SECONDS)
    try:
        yield
    finally:
        claims.hand_over(at_once=False)
        claims.wait()
        end_all()
        # Left running, it would hand a late wake-up to a pool that Python is shutting down.
        worker.consumer.blueprint.state = bootsteps.CLOSE  # type: ignore[attr-defined]
        if not settings.CONFIG.redis_url:
            announce.wake_worker(UUID(int=0))  # It looks at that only between messages.
        consumer.join(3)
