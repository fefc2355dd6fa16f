"""Opens a sandbox because a person asked, with no turn and no model."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from uuid import UUID

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.events import CallFinished, Event, Live, Notice
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Reason, Stop, Stopped
from webapp.lib import disk
from webapp.lib.db.prepared import any_where
from webapp.threads import record, sandboxes
from webapp.threads.actions.sandboxes import ON_REQUEST, why_not_open
from webapp.threads.budgets import budgets_for
from webapp.threads.live import announce
from webapp.threads.models import ACTIVE, KeptSandbox, Status, Thread
from webapp.threads.sandboxes import State
from webapp.workers.kept.keeper import SHUT_DOWN
from webapp.workers.kept.kept import Kept
from webapp.workers.kept.lease import SandboxLease
from webapp.workers.kept.registry import registry
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.failures import explain_failure
from webapp.workers.turn.journal import DatabaseJournal
from webapp.workers.turn.lease import Lease, LeaseLost
from webapp.workers.workspace.scripts import tail_of
from webapp.workers.workspace.setup_cache import ScriptFailed
from webapp.workers.workspace.workspace import find_workspace

ELSEWHERE = (
    "The task's latest work is in no checkpoint, and its files are not on this worker's host. "
    "A follow-up goes on from the last checkpoint."
)


class _Lease(Lease):
    """Lets the code that prepares a turn's workspace write under the sandbox's lease."""

    def __init__(self, held: SandboxLease) -> None:
        thread = held.thread
        thread.lease = held.token
        super().__init__(thread, budgets_for(thread.team_id, thread.created_by_id))
        self._held = held

    @contextmanager
    def writing(self) -> Iterator[Thread]:
        with self._held.writing() as locked:
            yield locked

    def update(self, **fields: object) -> None:
        with self.writing():
            Thread.objects.filter(pk=self.thread.pk).update(**fields)

    def check(self) -> None:
        with self.writing():
            pass


class _Journal(DatabaseJournal):
    """Keeps the scripts out of the transcript, where they would look like a turn."""

    last_output = ""

    def add_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, CallFinished):
                self.last_output = event.output
            elif isinstance(event, Notice):
                with self._lease.writing() as locked:
                    record.add_events(locked, [event])

    def show(self, live: Sequence[Live]) -> None:
        pass


def is_requested(thread_id: UUID) -> bool:
    """Says whether someone waits for the sandbox. During a turn they wait for that."""
    is_wanted = any_where(KeptSandbox, pk=thread_id, state=State.REQUESTED)
    return is_wanted and not Thread.objects.filter(pk=thread_id, status__in=ACTIVE).exists()


def open_requested(thread_id: UUID, stop: Stop) -> None:
    """Takes a request for a sandbox and opens it, unless another worker has taken it."""
    with transaction.atomic():
        thread = Thread.objects.select_for_update().get(pk=thread_id)
        if not is_requested(thread_id):
            return
        held = SandboxLease.take(thread, State.OPENING)
    lease, masker = _Lease(held), Masker()
    journal = _Journal(lease, stop)
    # Last, since the lease is renewed for as long as it is listed here.
    registry.opening[held.token] = stop
    try:
        masker = record.masker_for(thread)
        _open(TurnContext(lease, journal, masker, stop), held)
    except Exception as error:
        if kept := registry.find(thread_id):
            kept.abandon()
        if not isinstance(error, LeaseLost):
            held.release(masker.mask(_explain(thread, error, journal)))
    finally:
        del registry.opening[held.token]


def _open(context: TurnContext, held: SandboxLease) -> None:
    thread = context.thread
    if reason := why_not_open(thread):
        raise TreadleError(reason)
    disk.require_room()
    with closing(find_workspace(context)) as workspace:
        if workspace.lacks_calls:
            raise TreadleError(ELSEWHERE)
        _tell_model(held, workspace.open(may_ask_model=False))
        workspace.sandbox.set_rights(context.journal.rules().rights)
        notices: list[str] = []
        workspace.run_due_scripts(notices)
        _tell_model(held, notices)
        kept: Kept = workspace.keep(held)
    if thread.has_unsaved_work:
        kept.try_to_save()
    with suppress(LeaseLost), held.writing() as locked:
        held.row().update(state=State.OPEN)
        announce.thread_changed(locked)
        if locked.status == Status.QUEUED:  # Its turn has waited for this.
            transaction.on_commit(lambda: announce.wake_worker(locked.pk))


def _tell_model(held: SandboxLease, notices: list[str]) -> None:
    if notices:
        with held.writing() as locked:
            for text in notices:
                sandboxes.tell_model(locked, text)


def _explain(thread: Thread, error: Exception, journal: _Journal) -> str:
    if isinstance(error, Stopped):
        return SHUT_DOWN if error.reason == Reason.HANDOVER else ON_REQUEST
    if isinstance(error, ScriptFailed):
        lead = "The sandbox did not open, since a script of the repository's environment failed:"
        return f"{lead}\n{tail_of(journal.last_output)}"
    return f"The sandbox did not open. {explain_failure(thread, error)}"
