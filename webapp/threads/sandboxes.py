"""Reads and releases the row of a thread's kept sandbox. Workers do the rest, in `workers/kept`."""

from typing import Literal, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from webapp.lib.db.prepared import first, prepared
from webapp.threads.live import announce
from webapp.threads.models import KeptSandbox, Status, Thread
from webapp.threads.results import outcome

State = KeptSandbox.State
WORKER_LOST = "The sandbox's worker was lost. Saved edits are kept."


class Standing(NamedTuple):
    state: Literal["none", "opening", "open"]
    reason: str = ""
    """Why the last sandbox ended, or did not open."""


def owned() -> QuerySet[KeptSandbox]:
    return KeptSandbox.objects.filter(state__in=(State.OPENING, State.OPEN))


def owner_of(thread: Thread) -> str | None:
    """Returns the live worker that has the thread's sandbox open, if there is one."""
    rows = KeptSandbox.objects.filter(pk=thread.pk, state=State.OPEN, lease_expires__gt=Now())
    return rows.values_list("worker", flat=True).first()


def holder_of(thread_id: UUID) -> str | None:
    """Returns the only worker that may claim the thread's turns, if they are not open to all."""
    return first(_owners(thread_id))


@prepared
def _owners(thread_id: UUID) -> QuerySet[KeptSandbox, str]:
    return owned().filter(pk=thread_id).values_list("worker", flat=True)


def state_of(thread: Thread) -> Standing:
    row = KeptSandbox.objects.filter(pk=thread.pk).first()
    if row is None:
        return Standing("none")
    if row.state == State.ENDED:
        return Standing("none", thread.key.text(row.sealed_reason))
    return Standing("open" if row.state == State.OPEN else "opening")


def why_not_kept(thread: Thread) -> str:
    """Says why the thread has no sandbox between its turns. Empty if it can have one."""
    if not settings.CONFIG.keep_sandbox_minutes:
        return "Sandboxes end with their turn here, since TREADLE_KEEP_SANDBOX_MINUTES is 0."
    if thread.unpicked:
        return "Only the picked attempt has a sandbox between its turns."
    if not (thread.is_task and thread.can_continue):
        return "Reviews, trials and evals have no sandbox between their turns."
    return ""


def release(locked: Thread, reason: str) -> None:
    """Ends the sandbox's lease, so that its owner writes no more and any worker can go on."""
    KeptSandbox.objects.filter(pk=locked.pk).update(
        state=State.ENDED,
        worker="",
        lease=None,
        lease_expires=None,
        end_requested=False,
        being_edited=False,
        sealed_reason=locked.key.seal(reason),
    )
    announce.thread_changed(locked)
    if locked.status == Status.QUEUED:
        transaction.on_commit(lambda: announce.wake_worker(locked.pk))


def release_lost(locked: Thread, *, may_be_frozen: bool = True) -> None:
    """Releases a sandbox whose owner could not save it, if the thread has one."""
    if row := owned().filter(pk=locked.pk).first():
        locked.workspace_abandoned |= may_be_frozen
        locked.unsaved_edits |= row.being_edited
        locked.save(update_fields=["workspace_abandoned", "unsaved_edits"])
        release(locked, WORKER_LOST)
        outcome.refresh(locked)


def tell_model(locked: Thread, text: str) -> None:
    locked.model_notices.create(sealed_text=locked.key.seal(text))
