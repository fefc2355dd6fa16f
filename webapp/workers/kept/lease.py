"""A worker's hold on a thread's kept sandbox. Every write from that sandbox checks it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from webapp.lib.db.connections import release_connection
from webapp.lib.db.prepared import any_where
from webapp.threads import sandboxes
from webapp.threads.live import announce
from webapp.threads.models import KeptSandbox, Thread
from webapp.workers.process import WORKER_ID
from webapp.workers.turn.lease import LEASE, LeaseLost


@dataclass(frozen=True)
class SandboxLease:
    """Holds until it is released. The sweeper does that for one that is not renewed in time."""

    thread: Thread
    token: uuid.UUID

    @classmethod
    def take(cls, locked: Thread, state: KeptSandbox.State) -> Self:
        token = uuid.uuid4()
        held = {"state": state, "worker": WORKER_ID, "lease": token, "lease_expires": Now() + LEASE}
        held |= {"end_requested": False, "being_edited": False}
        # The thread's lock keeps others from making the row meanwhile.
        if any_where(KeptSandbox, pk=locked.pk):
            KeptSandbox.objects.filter(pk=locked.pk).update(**held)
        else:
            KeptSandbox.objects.create(thread_id=locked.pk, **held)
        announce.thread_changed(locked)
        return cls(locked, token)

    @contextmanager
    def writing(self) -> Iterator[Thread]:
        """Yields the locked thread in a transaction. Raises LeaseLost once it is released."""
        try:
            with transaction.atomic():
                locked = Thread.objects.select_for_update().filter(pk=self.thread.pk).first()
                if locked is None or not self.row().exists():
                    raise LeaseLost
                yield locked
        finally:
            release_connection()

    def update(self, **fields: object) -> None:
        """Sets fields of the sandbox's row."""
        with self.writing():
            self.row().update(**fields)

    def release(self, reason: str) -> None:
        with suppress(LeaseLost), self.writing() as locked:
            sandboxes.release(locked, reason)

    def row(self) -> QuerySet[KeptSandbox]:
        return KeptSandbox.objects.filter(pk=self.thread.pk, lease=self.token)
