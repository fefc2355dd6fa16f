"""Finds a thread's files on this host, takes them over from a lost worker, or rebuilds them."""

import uuid
from dataclasses import dataclass
from typing import Self

from agent_worker.environment.snapshot import unpack
from agent_worker.events import Notice
from agent_worker.sandbox.backend import Backend
from agent_worker.sandbox.protocol import Sandbox, SandboxError
from agent_worker.workspace.parts import name_some
from webapp.lib import disk
from webapp.lib.db.connections import release_connection
from webapp.repos.source import Source
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace import checkpoints
from webapp.workers.workspace.lost_calls import describe_lost_calls
from webapp.workers.workspace.names import workspace_name

REBUILT = (
    "The workspace was rebuilt from a checkpoint, with your changes, branches and stashes. "
    "Nothing is staged any more, and ignored files that you made are gone. A merge or rebase that "
    "was under way has ended, and its conflict markers are still in the files."
)
EDITS_LOST = (
    "The workspace was rebuilt from its last checkpoint. Any edits by hand that had not been saved "
    "in the task by then are gone."
)


@dataclass(frozen=True)
class Files:
    """Names the files that a claim works on."""

    id: uuid.UUID | None
    """The value for `Thread.workspace`."""
    name: str
    """The name by which the back end knows them."""
    reused: bool
    """True if an earlier claim left them on this host. Otherwise they have to be built."""

    @classmethod
    def new(cls, thread: Thread) -> Self:
        new_id = uuid.uuid4()
        return cls(new_id, workspace_name(thread.pk, new_id), reused=False)


def find_files(context: TurnContext, backend: Backend) -> Files:
    """Returns the thread's files if this host has them, and otherwise a name for new ones."""
    thread = context.thread
    name = workspace_name(thread.pk, thread.workspace)
    if not backend.has(name):
        return Files.new(thread)
    if thread.workspace_abandoned:
        return _take_over(context, backend, name)
    return Files(thread.workspace, name, reused=True)


def _take_over(context: TurnContext, backend: Backend, old_name: str) -> Files:
    """Moves the files to a copy that the lost worker's sandbox cannot reach, if it can."""
    thread = context.thread
    copy = Files.new(thread)
    context.show_progress("Taking the workspace over")
    release_connection()
    try:
        backend.copy(old_name, copy.name)  # Even for a turn that is stopping, as it holds work.
    except SandboxError as error:
        full = disk.as_full_disk(error)
        backend.remove(copy.name)
        if full:
            raise full from None
        return Files.new(thread)
    context.lease.update(workspace=copy.id, workspace_abandoned=False)
    thread.workspace = copy.id
    backend.remove(old_name)
    return Files(copy.id, copy.name, reused=True)


def build_files(
    context: TurnContext, backend: Backend, source: Source, sandbox: Sandbox, snapshot: str
) -> list[str]:
    """Fills an empty sandbox from the base commit, the last checkpoint and the setup's snapshot.

    Returns what the model must be told about the result.
    """
    thread = context.thread
    saved = checkpoints.load(thread, context.stop)
    context.show_progress("Starting the sandbox")
    backend.remove(workspace_name(thread.pk, thread.workspace))
    notes = source.check_out(sandbox, thread.branch, thread.base_commit, saved, context.stop)
    # A restored backup names no workspace. A task that starts from local changes has no history.
    if thread.workspace or (saved and thread.windows.exists()):
        notes.append(REBUILT)
    elif notes:
        context.add_notice(" ".join(notes))
    if REBUILT in notes and saved and not saved.state.git.head:
        notes.append("Any commits that you had made on this branch are uncommitted changes now.")
    if gone := [each.name for each in thread.left_out if not each.saved]:
        notes.append(f"The checkpoint did not hold these, so they are gone: {name_some(gone)}.")
        context.add_notice(f"The workspace was rebuilt. {notes[-1]}")
    if snapshot:
        unpack(sandbox, context.stop)
    return notes


def make_current(context: TurnContext, files: Files, snapshot: str) -> None:
    """Records newly built files as the thread's workspace, and names the calls that they lack."""
    thread = context.thread
    with context.lease.writing() as locked:
        # It goes in as a message, which survives a crash and is read even after the last answer.
        if lost := context.masker.mask(describe_lost_calls(locked)):
            locked.inbox.create(sealed_text=locked.key.seal(lost))
            record.add_events(locked, [Notice(text=lost)])
        if locked.unsaved_edits:
            record.add_events(locked, [Notice(text=EDITS_LOST)])
        Thread.objects.filter(pk=thread.pk).update(
            unsaved_edits=False,
            workspace=files.id,
            workspace_abandoned=False,
            snapshot=snapshot,
            unsaved_calls=0,
            branch=thread.branch,
            base_commit=thread.base_commit,
        )
    thread.workspace, thread.snapshot, thread.unsaved_calls = files.id, snapshot, 0
    thread.unsaved_edits = False
