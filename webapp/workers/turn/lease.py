"""A worker's hold on a thread's turn. Every write checks it."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self

from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.db.models.functions import Now

from agent_worker.lib.stop import Reason, Stop
from webapp.accounts.models import Team
from webapp.lib.db.connections import atomic_then_release, release_connection
from webapp.lib.db.lookups import OneOf
from webapp.lib.db.prepared import first, prepared
from webapp.providers.models import Provider
from webapp.threads import sandboxes
from webapp.threads.budgets import Budgets, budgets_for, budgets_of
from webapp.threads.live import announce
from webapp.threads.models import CLAIMED, KeptSandbox, Status, Thread, Turn
from webapp.workers.process import WORKER_ID, claims
from webapp.workers.turn.writes import ThreadState, Write, append

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=20)
RENEW_SECONDS = 3
WATCH_SECONDS = 0.25

# A sandbox may hold edits that only its owner can save.
_IN_THE_WAY = sandboxes.owned().exclude(worker=WORKER_ID, state=KeptSandbox.State.OPEN)
_CLAIMABLE = Thread.objects.filter(status=Status.QUEUED).exclude(
    Exists(_IN_THE_WAY.filter(thread=OuterRef("pk")))
)


class LeaseLost(Exception):
    """The turn is another worker's now, or will be."""


class Lease:
    def __init__(self, thread: Thread, budgets: Budgets) -> None:
        self.thread = thread
        """The thread as it was when claimed."""
        assert thread.turn is not None
        assert thread.lease is not None
        self.turn = thread.turn
        self.token = thread.lease
        self.began = time.monotonic()
        self.zdr = thread.zdr
        self.sandbox_token: uuid.UUID | None = None
        """The lease of the thread's kept sandbox, if it had one when it was claimed."""
        self.state = _state_of(thread)
        """The thread's row as the last write read it."""
        self.provider_is_busy = False
        """True if the provider was limiting the rate at the last poll."""
        self.budgets = {self.payer_id: budgets}
        """The budgets of each payer, as they were when the lease was last renewed."""

    @property
    def payer_id(self) -> int:
        return _payer_of(self.turn)

    def charge(self, user_id: int) -> None:
        """Has this person pay for the turn's further steps. Call it inside a write."""
        if user_id != self.payer_id:
            self.budgets[user_id] = budgets_for(self.thread.team_id, user_id)
            self.turn.payer_id = user_id
            self.turn.save(update_fields=["payer"])

    @classmethod
    def claim(cls, thread_id: str, *, within_cap: bool = True) -> Self | None:
        """Takes a queued turn. Returns None if the team is at its cap or another worker won.

        A turn that runs in the place of one that waits for it need not be `within_cap`.
        """
        token, pk = uuid.uuid4(), uuid.UUID(str(thread_id))
        with transaction.atomic():
            # Claims for a team with a cap queue up on its row, so that each counts those before.
            team = first(_lock_capped_team(pk)) if within_cap else None
            if team and team.threads.filter(status__in=CLAIMED).count() >= team.max_running:
                return None
            # The database's clock, since those of several hosts differ.
            times = {"claimed_at": Now(), "lease_expires": Now() + LEASE}
            if not _CLAIMABLE.filter(pk=pk).update(status=Status.PREPARING, lease=token, **times):
                return None
        thread = first(_claimed(token, pk))
        if thread is None:
            return None
        announce.thread_changed(thread, in_list=True)
        thread.repository.team = thread.team
        assert thread.turn is not None
        lease = cls(thread, budgets_for(thread.team_id, _payer_of(thread.turn)))
        lease.sandbox_token = thread.sandbox_token
        return lease

    @contextmanager
    def writing(self) -> Iterator[Thread]:
        """Yields the locked thread in a transaction, then releases the connection.

        Raises LeaseLost if the turn is no longer this worker's.
        """
        with atomic_then_release():
            thread = first(_lock_held(self.token, self.thread.pk))
            if thread is None:
                raise LeaseLost
            thread.key = self.thread.key
            yield thread
            self._remember(_state_of(thread))

    def check(self) -> None:
        """Raises LeaseLost if the lease is gone. Call it before any outside effect."""
        self.append(Write())

    def update(self, **fields: object) -> None:
        """Sets fields of the thread in one statement. Raises LeaseLost as `writing` does."""
        held = self._row()
        with atomic_then_release():
            if not held.update(**fields):
                raise LeaseLost

    def append(self, write: Write) -> None:
        """Stores a part of a step, and releases the connection. Raises LeaseLost if it is gone."""
        try:
            state = append(self.thread.pk, self.token, write)
        finally:
            release_connection()
        if state is None:
            raise LeaseLost
        self._remember(state)

    @contextmanager
    def kept_alive(self, stop: Stop, on_beat: Callable[[], None]) -> Iterator[None]:
        """Renews the lease during the block, and passes a person's request to stop on to `stop`."""
        _heartbeat.keep(self, stop, on_beat)
        try:
            yield
        finally:
            _heartbeat.drop(self)

    def _row(self) -> QuerySet[Thread]:
        return _held_with(self.token, self.thread.pk)

    def _remember(self, state: ThreadState) -> None:
        self.state = state
        self.zdr |= bool(state.zdr)


def _held_with(token: uuid.UUID, pk: uuid.UUID) -> QuerySet[Thread]:
    return Thread.objects.filter(pk=pk, lease=token, lease_expires__gt=Now())


@prepared
def _lock_held(token: uuid.UUID, pk: uuid.UUID) -> QuerySet[Thread]:
    return _held_with(token, pk).select_for_update()


@prepared
def _lock_capped_team(thread: uuid.UUID) -> QuerySet[Team]:
    queued = Thread.objects.filter(pk=thread, status=Status.QUEUED)
    capped = Team.objects.filter(pk__in=queued.values("team"), max_running__gt=0)
    return capped.select_for_update(no_key=True)


@prepared
def _claimed(token: uuid.UUID, pk: uuid.UUID) -> QuerySet[Thread, Any]:
    related = ("turn", "team", "repository__connection", "model__provider", "checkpoint")
    claimed = Thread.objects.select_related(*related).filter(pk=pk, lease=token)
    return claimed.annotate(sandbox_token=F("sandbox__lease"))


def _state_of(thread: Thread) -> ThreadState:
    # The inbox has not been read, so `has_messages` must make the journal look.
    return ThreadState(thread.last_event, thread.sealed_rules, thread.zdr, has_messages=True)


def _payer_of(turn: Turn) -> int:
    return turn.payer_id or turn.started_by_id


class _Heartbeat:
    """Renews and polls all the leases of this process on one thread, while it has any.

    It keeps its connection, since waiting for one behind a hundred turns could cost their leases.
    """

    def __init__(self) -> None:
        self._kept: dict[Lease, tuple[Stop, Callable[[], None]]] = {}
        self._lock = threading.Lock()
        self._running = False

    def keep(self, lease: Lease, stop: Stop, on_beat: Callable[[], None]) -> None:
        with self._lock:
            self._kept[lease] = (stop, on_beat)
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="leases", daemon=True).start()

    def drop(self, lease: Lease) -> None:
        with self._lock:
            del self._kept[lease]

    def _run(self) -> None:
        renewed = time.monotonic()
        while kept := self._next_round():
            try:
                if time.monotonic() - renewed > RENEW_SECONDS:
                    self._renew(list(kept))
                    renewed = time.monotonic()
                self._poll(kept)
            except Exception as error:
                log.warning("The leases were not renewed: %s", type(error).__name__)
                connection.close()
        connection.close()

    def _next_round(self) -> dict[Lease, tuple[Stop, Callable[[], None]]]:
        time.sleep(min(WATCH_SECONDS * claims.poll_factor, 1))
        with self._lock:
            self._running = bool(self._kept)
            return dict(self._kept)

    def _renew(self, leases: list[Lease]) -> None:
        with transaction.atomic():
            # Not those that are locked, or one frozen process could cost every turn its lease.
            free = list(
                _held(leases).select_for_update(skip_locked=True).values_list("pk", flat=True)
            )
            Thread.objects.filter(OneOf("pk", free)).update(lease_expires=Now() + LEASE)
        # Read once, as the turn's own thread may change its payer.
        payers = {lease: (lease.thread.team_id, lease.payer_id) for lease in leases}
        found = budgets_of(set(payers.values()))
        for lease, (team, payer) in payers.items():
            lease.budgets[payer] = found[team, payer]

    def _poll(self, kept: dict[Lease, tuple[Stop, Callable[[], None]]]) -> None:
        rows = _held(list(kept)).values_list("lease", "stop_requested", "zdr")
        found = {token: (cancelled, zdr) for token, cancelled, zdr in rows}
        busy = set(_busy_providers())
        for lease, (stop, on_beat) in kept.items():
            if lease.token not in found:
                stop.request(Reason.HANDOVER)
                continue
            cancelled, zdr = found[lease.token]
            lease.zdr |= zdr
            lease.provider_is_busy = lease.thread.model.provider_id in busy
            if cancelled:
                stop.request(Reason.CANCELLED)
            on_beat()


def _held(leases: list[Lease]) -> QuerySet[Thread]:
    ours = OneOf("lease", [lease.token for lease in leases])
    return Thread.objects.filter(ours, status__in=CLAIMED, lease_expires__gt=Now())


@prepared
def _busy_providers() -> QuerySet[Provider, int]:
    return Provider.objects.filter(busy_until__gt=Now()).values_list("pk", flat=True)


_heartbeat = _Heartbeat()
