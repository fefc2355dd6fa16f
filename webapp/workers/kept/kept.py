"""One sandbox that outlives its turn, as turns and people's connections use it."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field

from django.db import Error

from agent_worker.errors import TreadleError
from agent_worker.events import Event
from agent_worker.files.schemas import FileChanged
from agent_worker.lib.masking import Masker
from agent_worker.sandbox.backend import OwnedSandbox
from agent_worker.sandbox.protocol import SandboxLost
from agent_worker.tools.base import Session
from agent_worker.workspace.snapshot import has_background_processes, has_linked_worktrees
from webapp.accounts.models import User
from webapp.lib import disk
from webapp.lib.db.connections import PoolSafeLock, release_connection, retry_on_outage
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.workers.kept.edits import (
    Editor,
    is_finished,
    note_late_changes,
    note_unsaved,
    save_edits,
)
from webapp.workers.kept.lease import SandboxLease
from webapp.workers.kept.registry import registry
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.workspace.launch import Launch

log = logging.getLogger(__name__)


@dataclass
class AgentState:
    """What the agent left in the sandbox. It holds until the sandbox restarts."""

    run_id: object = None
    sessions: dict[int, Session] = field(default_factory=dict)


class Kept:
    def __init__(
        self,
        lease: SandboxLease,
        sandbox: OwnedSandbox,
        launch: Launch,
        masker: Masker,
        *,
        is_claimed: bool,
    ) -> None:
        self.lease, self.thread = lease, lease.thread
        self.sandbox, self.launch, self.masker = sandbox, launch, masker
        self.ended = threading.Event()
        self.end_reason = ""
        self.lock = PoolSafeLock()
        """Held to save or end it, and to change who works in it."""
        self.is_claimed = is_claimed
        """This worker is running a turn of its thread."""
        self.agent_is_working = False
        """That turn's agent works in it, and sets its rights."""
        self.is_outdated = False
        """The environment has changed, so it ends as soon as no turn holds it."""
        self.agent_state = AgentState()
        self.scripts_checked: tuple[object, int] | None = None
        """Its `run_id` and `saves` when no script was due, unless a call has run since."""
        self.saves = 0
        """How many checkpoints it has made outside the agent's own."""
        self.commands = 0
        """It grows when a terminal has recorded a command, of which the model is told."""
        self.used_at = self.saved_at = time.monotonic()
        self._users: list[object] = []
        self._editors: list[Editor] = []
        self._was_edited = False
        """A person has worked in it, so any process may be theirs."""

    @property
    def is_in_use(self) -> bool:
        return self.is_claimed or bool(self._users)

    @property
    def is_being_edited(self) -> bool:
        return bool(self._editors)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the sandbox from ending for being idle."""
        self._users.append(user := object())
        try:
            yield
        finally:
            self.used_at = time.monotonic()
            self._users.remove(user)

    @contextmanager
    def editing(self, user: User, paths: Sequence[str] = ()) -> Iterator[None]:
        """Makes a checkpoint of what a person changes in the block, shows it and tells the model.

        With `paths`, only those files count as theirs, and the block must be short. Raises
        TreadleError if the sandbox has ended, or if the changes cannot be saved.
        """
        editor = Editor(user, frozenset(paths))
        with self.in_use(), self.lock if paths else nullcontext():
            self._begin_edit(editor)
            is_refused = False
            try:
                yield
            except FileChanged:  # Whatever has changed in the file is not this person's.
                is_refused = True
                raise
            finally:
                self._finish_edit(editor, is_refused=is_refused)

    @contextmanager
    def writing(self) -> Iterator[Thread]:
        """Yields the locked thread in a transaction. Raises LeaseLost once the sandbox is gone."""
        with self.lease.writing() as locked:
            yield locked

    def add_events(self, events: Sequence[Event]) -> None:
        with suppress(LeaseLost), self.writing() as locked:
            record.add_events(locked, events)

    def save(self) -> None:
        """Makes a checkpoint if the files have changed. Raises TreadleError if that fails."""
        with self.lock:
            self.saved_at = time.monotonic()
            try:
                self.saves += retry_on_outage(lambda: save_edits(self, self._editors))
            except (TreadleError, OSError, Error) as error:
                full = disk.as_full_disk(error)
                if isinstance(error, Error) and not full:
                    raise
                disk.spend_reserve_if_full()
                reason = self.masker.mask(str(full or error))
                if self._editors:
                    note_unsaved(self, reason)
                raise TreadleError(f"The changes are not saved in the task. {reason}") from None

    def try_to_save(self) -> None:
        """Saves, and leaves a failure to the transcript, where `save` has put it."""
        with self.lock, suppress(TreadleError, LeaseLost):
            if not self.ended.is_set():
                self.save()

    def end(self, reason: str, *, in_claim: bool = False) -> None:
        """Ends its processes, saves its files, and leaves the thread to any worker.

        During a turn, only that turn can end it, with `in_claim`.
        """
        release_connection()
        with self.lock:
            if self.ended.is_set() or (self.is_claimed and not in_claim):
                return
            self.end_reason = reason
            self.ended.set()
            try:
                self._save_last()
            finally:
                self.sandbox.retire()
                try:
                    retry_on_outage(lambda: self.lease.release(reason))
                finally:
                    registry.remove(self)

    def abandon(self) -> None:
        """Ends it unsaved, because the thread has been erased or is another worker's."""
        self.end_reason = self.end_reason or "The sandbox has ended."
        self.ended.set()
        self.sandbox.retire()
        registry.remove(self)

    def _save_last(self) -> None:
        """Saves, unless only a left-over process could have changed a finished task.

        Otherwise a server's log would undo Done, minutes after the checks or the push.
        """
        with suppress(TreadleError, OSError, LeaseLost, Error):
            if not self._was_edited and is_finished(self):
                with suppress(TreadleError, OSError):
                    note_late_changes(self)
                return
        with suppress(TreadleError, OSError, LeaseLost):
            if self.sandbox.run_id and has_background_processes(self.sandbox):
                if has_linked_worktrees(self.sandbox):  # One can be in /tmp, which goes now.
                    self.save()
                self.sandbox.close()  # So that nothing writes during or after the save.
        try:
            self.save()
        except (TreadleError, LeaseLost, Error) as error:
            log.warning("Thread %s was not saved: %s", self.thread.pk, type(error).__name__)

    def _begin_edit(self, editor: Editor) -> None:
        with self.lock:
            if self.ended.is_set():
                raise SandboxLost(self.end_reason)
            if not editor.paths:
                self.try_to_save()  # What has changed until now is not this person's.
            with _lease_as_sandbox():
                self.lease.update(being_edited=True)
            self._editors.append(editor)
            self._was_edited = True

    def _finish_edit(self, editor: Editor, *, is_refused: bool) -> None:
        with self.lock, _lease_as_sandbox():
            try:
                if self.ended.is_set() and editor.paths:
                    raise LeaseLost  # `end` waits for such a block, so it was abandoned.
                if not (self.ended.is_set() or is_refused):
                    self.save()
            finally:
                self._editors.remove(editor)
            if not (self._editors or self.ended.is_set()):
                self.lease.update(being_edited=False)


@contextmanager
def _lease_as_sandbox() -> Iterator[None]:
    """Words a lost lease for the person who was editing."""
    try:
        yield
    except LeaseLost:
        raise SandboxLost("The sandbox was lost before this change could be saved.") from None
