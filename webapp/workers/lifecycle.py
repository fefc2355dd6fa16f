"""How a process that runs turns starts and ends."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress

from django.conf import settings
from django.db.backends.signals import connection_created

from agent_worker.lib.tuning import allow_open_files, tune_gc
from webapp.lib import disk, temp_files
from webapp.lib.db.connections import retry_on_outage
from webapp.lib.periodic import every
from webapp.threads.live import announce
from webapp.threads.models import Thread
from webapp.threads.sandboxes import owned
from webapp.workers.claiming import wake_up
from webapp.workers.kept.keeper import end_all
from webapp.workers.process import claims
from webapp.workers.upkeep.orphans import remove_orphaned_files, remove_orphaned_sandboxes
from webapp.workers.upkeep.reclaim import keep_reclaiming
from webapp.workers.upkeep.retention import WATCH_SECONDS, ErasureWatch
from webapp.workers.upkeep.scheduler import start_periodic_jobs
from webapp.workers.upkeep.sweeper import (
    SWEEP_SECONDS,
    Sweeper,
    extend_leases_after_restart,
    release_abandoned,
    release_lost_sandboxes,
)
from webapp.workers.workspace.backend import get_backend

ORPHAN_SECONDS = 60


def prepare() -> None:
    with suppress(OSError):  # A full disk must not skip the rest. `tidy_host` tries again.
        temp_files.use_own_temp_folder()
    connection_created.connect(extend_leases_after_restart)
    allow_open_files(settings.CONFIG.concurrency)


def tidy_host() -> None:
    temp_files.clear_temp_folders()
    temp_files.use_own_temp_folder()
    disk.keep_reserve()


def remove_orphans() -> None:
    remove_orphaned_sandboxes(get_backend())


def start_upkeep(delay: float = 0) -> Sweeper:
    sweeper = Sweeper()
    every(WATCH_SECONDS)(tidy_host)
    every(ORPHAN_SECONDS)(remove_orphans)
    every(SWEEP_SECONDS)(sweeper.sweep)
    every(WATCH_SECONDS)(ErasureWatch().look)
    start_periodic_jobs(claims.closing, delay)
    announce.publisher.hear_watchers()
    reclaiming = (claims.closing, remove_orphaned_files)
    threading.Thread(target=keep_reclaiming, args=reclaiming, daemon=True).start()
    return sweeper


@contextmanager
def workers_here(*, is_server: bool = False) -> Iterator[None]:
    """Runs turns on threads of this process, which must hold the home's lock.

    Only a server keeps sandboxes. At the end, the running turns finish their step and go back to
    the queue, and the kept sandboxes are saved and ended.
    """
    if not (settings.CONFIG.redis_url or settings.CONFIG.database_url):
        # Nobody else can be working on this database, so no lease need run out first.
        release_abandoned(Thread.objects.all(), may_be_frozen=False)
        release_lost_sandboxes(owned(), may_be_frozen=False)
    with _worker(is_server):
        # A command has a turn to start, which the jobs' first round would hold up.
        sweeper = start_upkeep(delay=0 if is_server else SWEEP_SECONDS)
        try:
            if not is_server:
                retry_on_outage(sweeper.sweep)  # It wakes what was queued before the worker ran.
            yield
        finally:
            claims.hand_over(at_once=False)
            claims.wait()
            end_all()


def _worker(is_server: bool) -> AbstractContextManager[None]:
    if is_server or settings.CONFIG.redis_url:
        from webapp.workers.tasks import celery_worker

        return celery_worker(is_server=is_server)
    # A command wakes only itself, and Celery would be a tenth of its start.
    prepare()
    tune_gc()
    pool = ThreadPoolExecutor(settings.CONFIG.concurrency)
    return announce.waking_with(lambda thread_id: pool.submit(wake_up, str(thread_id)))
