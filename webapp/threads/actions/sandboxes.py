"""Opens a task's sandbox with no turn, and ends it. A worker carries out each request."""

from datetime import timedelta

from django.db import transaction
from django.db.models.functions import Now

from agent_worker.errors import TreadleError
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.threads import sandboxes
from webapp.threads.actions.guards import locked_for
from webapp.threads.live import announce
from webapp.threads.models import KeptSandbox, Thread
from webapp.threads.sandboxes import State

LONGEST_WAIT = timedelta(minutes=10)
ON_REQUEST = "The sandbox was ended on request."


@transaction.atomic
def open_sandbox(user: User, thread: Thread) -> None:
    """Asks for a sandbox with the task's latest files, unless it has one. No model is asked."""
    thread = locked_for(user, thread)
    if reason := why_not_open(thread):
        raise TreadleError(reason)
    row = KeptSandbox.objects.filter(pk=thread.pk).exclude(state=State.ENDED).first()
    if row and row.end_requested:
        raise TreadleError("The sandbox is still ending. Try again in a moment.")
    if row is None:
        request = {"state": State.REQUESTED, "lease_expires": Now() + LONGEST_WAIT}
        KeptSandbox.objects.update_or_create(thread=thread, defaults=request)
        audit(user, thread.team, "sandbox.opened", thread.pk)
        announce.thread_changed(thread)
        transaction.on_commit(lambda: announce.wake_worker(thread.pk))


@transaction.atomic
def end_sandbox(user: User, thread: Thread) -> None:
    """Has the sandbox's files saved and its processes ended, if the task has one."""
    thread = locked_for(user, thread)
    rows = KeptSandbox.objects.filter(pk=thread.pk, end_requested=False).exclude(state=State.ENDED)
    if (row := rows.first()) is None:
        return
    if row.state == State.OPEN and thread.active:
        raise TreadleError("A turn is under way. Wait for it, or stop it, then end the sandbox.")
    if row.state == State.REQUESTED:
        sandboxes.release(thread, ON_REQUEST)
    else:
        rows.update(end_requested=True)
    audit(user, thread.team, "sandbox.ended", thread.pk)


def why_not_open(thread: Thread) -> str:
    if reason := sandboxes.why_not_kept(thread):
        return reason
    if thread.archived_at:
        return "The task is archived. Unarchive it to open its sandbox."
    if thread.repository.detached:
        return f"{thread.repository.name} is detached. An admin can attach it again."
    if not (thread.has_files or thread.active):
        return "The task ended before it had any files. Retry it first."
    return ""
