"""Looks after this process's kept sandboxes: their leases, their rights and their end."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agent_worker.lib.stop import Reason
from webapp.environments.models import environment_of
from webapp.lib.db.connections import release_connection
from webapp.lib.db.lookups import OneOf
from webapp.lib.db.prepared import prepared
from webapp.threads import record
from webapp.threads.actions.sandboxes import ON_REQUEST
from webapp.threads.environment import task_environment
from webapp.threads.models import ACTIVE, KeptSandbox, Thread
from webapp.workers.headroom import shortage
from webapp.workers.kept.kept import Kept
from webapp.workers.kept.registry import registry
from webapp.workers.kept.settings import read_settings
from webapp.workers.pacing import Pacer
from webapp.workers.process import WORKER_ID, claims
from webapp.workers.turn.lease import LEASE, RENEW_SECONDS
from webapp.workers.workspace.launch import ENVIRONMENT_CHANGED, conditions_of

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.5
READ_SECONDS = 4
REFRESH_SECONDS = 120
"""For a setting that a sandbox took up, and that was changed back before the next read."""
SAVE_SECONDS = 10
SHUT_DOWN = "The sandbox ended, as its worker was shut down."
GAVE_WAY = "The sandbox ended to make room for a task that was waiting."


class _Row(NamedTuple):
    """What a look reads of a sandbox and its thread. Whole models would cost ten times as much."""

    end_requested: bool
    status: str
    archived_at: datetime | None
    sealed_rules: bytes


class Keeper:
    """Runs on one thread, and leaves all that can take long to others, so that no lease lapses."""

    def __init__(self) -> None:
        self._renewed_at = self._read_at = 0.0
        self._settings: dict[int, object] = {}
        """The settings of each repository that has an idle sandbox here, as last read."""
        self._reading: threading.Thread | None = None
        self._refreshed: dict[Kept, tuple[float, bytes, object]] = {}
        """When each was last refreshed, and its thread's rules and the settings then."""
        self._refreshing = Pacer(2, seconds=2)
        self._jobs: dict[Kept, threading.Thread] = {}

    def watch(self) -> None:
        """Goes on through a shutdown, during which the leases still need renewing."""
        while True:
            time.sleep(min(WATCH_SECONDS * claims.poll_factor, RENEW_SECONDS / 2))
            try:
                self.look()
            except Exception as error:
                log.warning("The kept sandboxes were not looked after: %s", type(error).__name__)
                connection.close()

    def look(self) -> None:
        opening, everyone = registry.opening.copy(), registry.all()
        self._jobs = {kept: job for kept, job in self._jobs.items() if job.is_alive()}
        for gone in self._refreshed.copy().keys() - everyone:
            del self._refreshed[gone]
        if not (opening or everyone):
            connection.close()
            return
        self._renew([*opening, *(kept.lease.token for kept in everyone)])
        self._read_settings([kept for kept in everyone if not kept.agent_is_working])
        rows = _read_rows()
        for token, stop in opening.items():
            if token not in rows or rows[token].end_requested:
                stop.request(Reason.CANCELLED)
        # So a worker with no slot left keeps none, and no turn waits for it.
        over = len(claims.running) + len(idle := _idle_first()) - settings.CONFIG.concurrency
        in_the_way = set(idle[: max(over, 0)])
        for kept in everyone:
            if (row := rows.get(kept.lease.token)) is None:
                threading.Thread(target=kept.abandon, daemon=True).start()
            elif reason := self._why_end(kept, row, gives_way=kept in in_the_way):
                self._begin(kept, partial(kept.end, reason))
            else:
                self._keep_up(kept, bytes(row.sealed_rules))

    def wait(self) -> None:
        """Waits for the jobs that `look` has begun."""
        for job in filter(None, [self._reading, *self._jobs.values()]):
            job.join()

    def _renew(self, tokens: list[UUID]) -> None:
        if time.monotonic() - self._renewed_at > RENEW_SECONDS:
            ours = KeptSandbox.objects.filter(OneOf("lease", tokens))
            with transaction.atomic():
                free = list(ours.select_for_update(skip_locked=True).values_list("pk", flat=True))
                ours.filter(OneOf("pk", free)).update(lease_expires=Now() + LEASE)
            self._renewed_at = time.monotonic()

    def _read_settings(self, idle: list[Kept]) -> None:
        def read() -> None:
            self._settings = read_settings({kept.thread.repository_id for kept in idle})

        is_due = time.monotonic() - self._read_at > READ_SECONDS
        if idle and is_due and not (self._reading and self._reading.is_alive()):
            self._read_at, self._reading = time.monotonic(), _in_background(read)

    def _why_end(self, kept: Kept, row: _Row, *, gives_way: bool) -> str:
        if kept.is_claimed:
            return ""
        now, minutes = time.monotonic(), settings.CONFIG.keep_sandbox_minutes
        is_idle = not (kept.is_in_use or row.status in ACTIVE) and now - kept.used_at > minutes * 60
        reasons = [
            (claims.closing.is_set(), SHUT_DOWN),
            (row.end_requested, ON_REQUEST),
            (row.archived_at, "The sandbox ended, as the task was archived."),
            (kept.is_outdated, ENVIRONMENT_CHANGED),
            (gives_way, GAVE_WAY),
            (is_idle, "The sandbox ended, as nobody was using it."),
        ]
        return next((text for holds, text in reasons if holds), "")

    def _keep_up(self, kept: Kept, rules: bytes) -> None:
        now, current = time.monotonic(), self._settings.get(kept.thread.repository_id)
        at, known_rules, known = self._refreshed.get(kept, (-math.inf, rules, None))

        def take_up() -> None:
            # A person who has changed the rules does not wait behind the other sandboxes.
            with self._refreshing.place() if rules == known_rules else nullcontext():
                refresh(kept)
            self._refreshed[kept] = (now, rules, current)

        if kept.agent_is_working:  # Its turn sets the rights and makes checkpoints.
            self._refreshed.pop(kept, None)
        elif (rules, current) != (known_rules, known) or now - at > REFRESH_SECONDS:
            self._begin(kept, take_up)
        elif kept.is_being_edited and now - kept.saved_at > SAVE_SECONDS:
            self._begin(kept, kept.try_to_save)

    def _begin(self, kept: Kept, job: Callable[[], None]) -> None:
        """Starts a job, unless the sandbox is busy with one. The next look then tries again."""
        if kept not in self._jobs:
            self._jobs[kept] = _in_background(job)


def _read_rows() -> dict[UUID | None, _Row]:
    """Returns the rows of this worker's sandboxes, by lease."""
    return {row[0]: _Row(*row[1:]) for row in _rows_of(WORKER_ID)}


@prepared
def _rows_of(worker: str) -> QuerySet[KeptSandbox, tuple[Any, ...]]:
    ours = KeptSandbox.objects.filter(worker=worker)
    of_thread = ("thread__status", "thread__archived_at", "thread__sealed_rules")
    return ours.values_list("lease", "end_requested", *of_thread)


def refresh(kept: Kept) -> None:
    """Gives a sandbox the agent's present rights, or ends it if it holds outdated variables."""
    with kept.lock:
        ours = Thread.objects.filter(pk=kept.thread.pk, erased_at=None)
        thread = ours.select_related("repository", "team").first()
        if thread is None or kept.agent_is_working or kept.ended.is_set():
            return
        given = environment_of(thread.repository).hosts_for_agent()
        release_connection()
        kept.sandbox.set_rights(thread.rules.model_copy(update={"given_hosts": given}).rights)
        masker = record.masker_for(thread)
        kept.is_outdated = conditions_of(thread, task_environment(thread)) != kept.launch.conditions
        if kept.is_outdated:  # The old masker stays, since it knows the secrets that are inside.
            kept.end(ENVIRONMENT_CHANGED)
        else:
            kept.masker = masker


def make_room(*, even_in_use: bool = True) -> str:
    """Ends kept sandboxes while the host is short of something. Returns what it still lacks."""
    lack = shortage()
    for kept in _idle_first() if lack else ():
        if even_in_use or not kept.is_in_use:
            kept.end(GAVE_WAY)
        if not (lack := shortage()):
            break
    return lack


def would_interrupt(thread_id: UUID) -> bool:
    """Says whether taking this thread's turn would end a sandbox that someone is using."""
    in_use = sum(kept.is_in_use for kept in _idle_first() if kept.thread.pk != thread_id)
    return in_use > 0 and len(claims.running) + in_use >= settings.CONFIG.concurrency


def end_all() -> None:
    """Saves and ends every kept sandbox, side by side. Call it once the claims have ended."""
    for job in [_in_background(partial(kept.end, SHUT_DOWN)) for kept in registry.all()]:
        job.join()


def _idle_first() -> list[Kept]:
    """Lists the sandboxes with no turn, in the order in which they give way."""
    busy = set(claims.running)
    free = [kept for kept in registry.all() if not (kept.thread.pk in busy or kept.ended.is_set())]
    return sorted(free, key=lambda kept: (kept.is_in_use, kept.used_at))


def _in_background(job: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        try:
            job()
        except Exception:
            log.exception("A kept sandbox could not be looked after.")
        finally:
            connection.close()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
