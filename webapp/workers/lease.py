"""A worker's hold on a thread's turn. Every write checks it."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from django.db import Error, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agent_worker.stop import Reason, Stop
from webapp.accounts.models import Team
from webapp.database import release_connection
from webapp.threads import announce
from webapp.threads.budgets import Budgets, budgets_for
from webapp.threads.models import CLAIMED, Status, Thread

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=20)
RENEW_SECONDS = 4
WATCH_SECONDS = 0.25
_LOST = (None, False)


class LeaseLost(Exception):
    """The turn is another worker's now, or will be."""


class Lease:
    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        """As it was when claimed."""
        self.latest = thread
        """As it was at the last write."""
        assert thread.turn is not None
        self.turn = thread.turn
        self._token = thread.lease
        self._seen_zdr = False
        self.budgets = self._read_budgets()
        """As they were when the lease was last renewed."""

    @property
    def zdr(self) -> bool:
        return self.latest.zdr or self._seen_zdr

    @classmethod
    def claim(cls, thread_id: str) -> Self | None:
        """None unless the team has room, and this worker was the one to take the turn."""
        token = uuid.uuid4()
        queued = Thread.objects.filter(pk=thread_id, status=Status.QUEUED)
        with transaction.atomic():
            # Claims for a team with a cap queue up on its row, so that each counts those before.
            capped = Team.objects.filter(pk__in=queued.values("team"), max_running__gt=0)
            team = capped.select_for_update(no_key=True).first()
            if team and team.threads.filter(status__in=CLAIMED).count() >= team.max_running:
                return None
            # The database's clock, since those of several hosts differ.
            times = {"claimed_at": Now(), "lease_expires": Now() + LEASE}
            if not queued.update(status=Status.PREPARING, lease=token, **times):
                return None
        thread = Thread.objects.filter(pk=thread_id, lease=token).first()
        if thread is None:
            return None
        announce.thread_changed(thread, in_list=True)
        return cls(thread)

    @contextmanager
    def writing(self) -> Iterator[Thread]:
        """A transaction on the locked thread. The connection is let go after it."""
        try:
            with transaction.atomic():
                thread = self._held().select_for_update().first()
                if thread is None:
                    raise LeaseLost
                thread.key = self.thread.key
                yield thread
            self.latest = thread
        finally:
            release_connection()

    @contextmanager
    def kept_alive(self, stop: Stop, on_beat: Callable[[], None]) -> Iterator[None]:
        """Renew the lease, and pass on a person's stop, from a thread of its own."""
        over = threading.Event()
        threading.Thread(target=self._watch, args=(over, stop, on_beat), daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _read_budgets(self) -> Budgets:
        return budgets_for(self.thread.team_id, self.turn.started_by_id)

    def _held(self) -> QuerySet[Thread]:
        return Thread.objects.filter(pk=self.thread.pk, lease=self._token, lease_expires__gt=Now())

    def _watch(self, over: threading.Event, stop: Stop, on_beat: Callable[[], None]) -> None:
        renewed = time.monotonic()
        while not over.wait(WATCH_SECONDS):
            try:
                if time.monotonic() - renewed > RENEW_SECONDS:
                    self._held().update(lease_expires=Now() + LEASE)
                    renewed = time.monotonic()
                    self.budgets = self._read_budgets()
                cancelled, zdr = self._held().values_list("stop_requested", "zdr").first() or _LOST
                self._seen_zdr |= zdr
            except Error as error:
                log.warning("The lease on thread %s was not renewed: %s", self.thread.pk, error)
                cancelled = False
            release_connection()
            if cancelled is None:
                stop.request(Reason.HANDOVER)
                break
            if cancelled:
                stop.request(Reason.CANCELLED)
            on_beat()
        connection.close()
