"""Follows a thread in the home, and runs the workers if no other process does."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from uuid import UUID

from django.conf import settings
from django.db.models import Q

from agent_worker.errors import TreadleError
from agent_worker.events import Event
from webapp.accounts.models import User
from webapp.api import present
from webapp.api.schemas import Task
from webapp.cli.home import WorkerLock
from webapp.cli.outgoing import reporting_presence
from webapp.cli.terminal import tell
from webapp.lib.db.connections import release_connection, retry_on_outage
from webapp.lib.db.prepared import any_where
from webapp.notifications.watching import note_watching
from webapp.threads.models import CLAIMED, Thread, find_thread, names_all_attempts, visible_threads
from webapp.workers.lifecycle import workers_here
from webapp.workers.process import claims

POLL_SECONDS = 0.1
REREAD_SECONDS = 1
BATCH = 1000


class HomeWatch:
    def __init__(self, owner: User, task_id: UUID, workers: ExitStack) -> None:
        self._task_id = task_id
        thread = find_thread(owner, task_id)
        self._rows = visible_threads(owner).filter(
            Q(pk=task_id) if thread.pk == task_id else Q(race=task_id, listed=True)
        )
        self._workers = workers
        self._lock = None if settings.CONFIG.redis_url and team_has_workers() else WorkerLock()
        self._after = 0 if names_all_attempts(task_id, thread) else present.start_of_turn(thread)
        self._caught_up = False
        self._read_at = 0.0
        self._running: tuple[dict[str, object], Task] | None = None
        """The task as last read, if it was running, and the lookups that find it unchanged."""

    def poll(self) -> tuple[Sequence[Event], Task | None]:
        if self._caught_up:  # So a task that has ended already starts no workers.
            if self._lock and self._lock.acquire(f"treadle run or wait, process {os.getpid()}"):
                self._workers.enter_context(workers_here())
                self._lock = None
            release_connection()
            time.sleep(POLL_SECONDS)
        return retry_on_outage(self._read)

    def _read(self) -> tuple[Sequence[Event], Task | None]:
        # Reading it all ten times a second would hold up the workers in this process.
        is_recent = time.monotonic() - self._read_at < REREAD_SECONDS
        if self._running and is_recent and any_where(Thread, **self._running[0]):
            return [], self._running[1]
        thread, self._running, self._read_at = self._rows.get(), None, time.monotonic()
        if names_all_attempts(self._task_id, thread):
            self._caught_up = True
            return [], present.task(thread, self._task_id)
        page = present.events(thread, self._after, BATCH)
        task = None if page.more else present.task(thread, self._task_id)
        self._after, self._caught_up = page.after, not page.more
        if task and thread.status in CLAIMED:
            same = {"pk": thread.pk, "status": thread.status, "last_event": thread.last_event}
            self._running = (same, task)
        return [each.event for each in page.items], task

    def resume(self) -> None:
        """Does nothing, since every poll reads the database."""

    def hurry(self) -> None:
        claims.hand_over(at_once=True)

    def leave(self) -> Task:
        self.hurry()
        claims.wait()
        return present.task(self._rows.get(), self._task_id)


@contextmanager
def watching(owner: User, task_id: UUID) -> Iterator[HomeWatch]:
    """Yields a watch on the task. Any workers that it starts run until the block ends."""
    thread = find_thread(owner, task_id)

    def report() -> None:
        try:
            note_watching(owner, thread)
        finally:
            release_connection()

    with reporting_presence(report), ExitStack() as workers:
        yield HomeWatch(owner, task_id, workers)
        if claims.count and Thread.objects.filter(status__in=CLAIMED).exists():
            tell("Letting the other tasks that run in this process finish their step.", "dim")


def has_server() -> bool:
    """Says whether a process that can keep sandboxes works on this home."""
    if settings.CONFIG.redis_url:
        return team_has_workers()
    return WorkerLock().is_held_by_server()


def team_has_workers() -> bool:
    # Late, since a home without Redis does without Celery.
    from kombu.exceptions import OperationalError

    from webapp.celery import app

    try:
        return bool(app.control.ping(timeout=1, limit=1))
    except OperationalError as error:
        raise TreadleError(f"Redis cannot be reached: {error} Check REDIS_URL.") from None
