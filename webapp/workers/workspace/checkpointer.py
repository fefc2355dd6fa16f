"""Decides when to make a checkpoint: while the model is thinking, and at the end of a claim."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from django.db import Error, connection

from agent_worker.errors import TreadleError
from agent_worker.workspace.left_out import advise_agent, describe_all
from agent_worker.workspace.parts import name_some
from agent_worker.workspace.snapshot import has_background_processes, has_linked_worktrees
from agent_worker.workspace.touched import Mark
from webapp.lib import disk
from webapp.lib.db.connections import retry_on_outage
from webapp.workers.kept.turns import reload_saved
from webapp.workers.pacing import snapshots
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.turn.writes import Write
from webapp.workers.workspace import checkpoints
from webapp.workers.workspace.saving import Saver
from webapp.workers.workspace.workspace import Workspace

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30
# A model that answers sooner than this is not kept waiting for a checkpoint.
THINKING_SECONDS = 0.2


class Checkpointer:
    def __init__(self, context: TurnContext, workspace: Workspace) -> None:
        self._context = context
        self._thread = context.thread
        self._workspace = workspace
        self._saver = Saver(context.thread, workspace.source, context.masker, context.turn)
        self._is_digest_known = True
        self._kept_saves = 0
        self._saved_at = -math.inf
        self._saved_calls = 0
        self._mark = Mark()
        self._is_mark_saved = False
        """The files, as they were at the sandbox's mark, can be rebuilt from what is stored."""
        # Work that the diff leaves out: at the claim's start, and as the model last heard of it.
        self._left_out_at_start = self._left_out_told = context.thread.left_out
        self._notices: list[str] = []
        self._lock = threading.Lock()
        """Held throughout a background save, so that no tool runs until it has finished."""
        self._save_at: float | None = None
        self._timer_is_running = False

    @contextmanager
    def saving_meanwhile(self) -> Iterator[None]:
        """Makes a checkpoint during the block, if one is due and the block lasts long enough."""
        due = time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS
        has_new_calls = self._context.journal.calls_started != self._saved_calls
        if not ((due and has_new_calls) or (self._is_just_built and not self._is_mark_saved)):
            yield
            return
        with self._lock:
            self._save_at = time.monotonic() + THINKING_SECONDS
            if not self._timer_is_running:  # One thread serves a whole run of quick steps.
                self._timer_is_running = True
                threading.Thread(target=self._wait_and_save, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._save_at = None

    def save_at_end(self) -> None:
        """Makes the claim's last checkpoint, if any call has run. A kept sandbox runs on."""
        context, workspace = self._context, self._workspace
        has_earlier_work = workspace.files.reused and self._thread.has_unsaved_work
        if not (context.journal.calls_started or has_earlier_work):
            return
        retry_on_outage(context.lease.check)
        if workspace.kept:
            retry_on_outage(self._save)
        else:
            self._close_and_save()
        self._report()

    def _close_and_save(self) -> None:
        workspace, is_saved = self._workspace, False
        with suppress(TreadleError, OSError):  # The save in a fresh sandbox reports what is wrong.
            is_idle = not has_background_processes(workspace.sandbox)
            # A linked work tree can be in /tmp, which ends with the sandbox.
            if is_idle or has_linked_worktrees(workspace.sandbox):
                retry_on_outage(self._save)
                is_saved = is_idle
        workspace.sandbox.close()  # So that no background process writes during or after the save.
        if not is_saved:
            retry_on_outage(self._save)

    def take_notices(self) -> list[str]:
        """Returns, once, what the model must be told about work that no checkpoint holds."""
        notices, self._notices = self._notices, []
        return notices

    @property
    def _is_just_built(self) -> bool:
        return not (self._workspace.files.reused or self._context.journal.calls_started)

    def _wait_and_save(self) -> None:
        while True:
            is_due = (self._save_at or math.inf) <= time.monotonic()
            # The place first, so that the turn never waits behind other tasks' snapshots.
            with snapshots.place() if is_due else nullcontext(), self._lock:
                if self._save_at is None:
                    self._timer_is_running = False
                    return None
                if (left := self._save_at - time.monotonic()) <= 0 and is_due:
                    self._timer_is_running = False
                    return self._save_in_background()
            time.sleep(max(left, 0))

    def _save_in_background(self) -> None:
        try:
            self._save_if_touched()
        except (TreadleError, LeaseLost, OSError, Error) as error:
            # The checkpoint at the turn's end reports what is still wrong by then.
            log.warning("No checkpoint for thread %s: %s", self._thread.pk, type(error).__name__)
        finally:
            connection.close()

    def _save_if_touched(self) -> None:
        """Spares a snapshot's dozen processes while the agent only reads."""
        was_saved, self._is_mark_saved = self._is_mark_saved, False
        if was_saved and not self._mark.was_touched(self._workspace.sandbox):
            self._saved_at = time.monotonic()
            self._saved_calls = self._context.journal.calls_started
            self._context.lease.append(Write(are_calls_saved=True))
            self._thread.unsaved_calls = 0
        else:
            self._mark.move(self._workspace.sandbox)
            if not self._is_just_built:
                self._save()
            elif (kept := self._workspace.kept) and kept.is_being_edited:
                return  # The files may already differ from those that were built.
        self._is_mark_saved = True

    def _save(self) -> None:
        if (kept := self._workspace.kept) is None:
            return self._store()
        with kept.lock:
            if kept.is_being_edited:  # First, or a person's changes would pass for the agent's.
                kept.try_to_save()
            if kept.saves != self._kept_saves:
                reload_saved(self._thread)
                self._kept_saves = kept.saves
            return self._store()

    def _store(self) -> None:
        lease, row = self._context.lease, self._thread.checkpoint
        disk.require_room()
        self._saved_at, self._saved_calls = time.monotonic(), self._context.journal.calls_started
        # A checkpoint that a person's edit made during this turn becomes the turn's own.
        is_known = self._is_digest_known and not (row and row.turn_id > lease.turn.pk)
        known = self._thread.checkpoint_digest if is_known else ""
        stored = self._saver.save(self._workspace.sandbox, known)
        self._is_digest_known = False  # It stays so if the commit gets no answer.
        if stored:
            with lease.writing() as locked:
                checkpoints.make_current(lease, locked, stored)
                locked.unsaved_calls, locked.unsaved_edits = 0, False
                locked.save(update_fields=["checkpoint", "unsaved_calls", "unsaved_edits"])
        else:
            lease.update(unsaved_calls=0, unsaved_edits=False)
        self._is_digest_known = True
        self._thread.unsaved_calls, self._thread.unsaved_edits = 0, False
        # Branches and stashes come and go during a turn, but are saved, so they need no advice.
        unsaved = [each for each in self._thread.left_out if not each.saved]
        self._notices += advise_agent([each for each in unsaved if each not in self._left_out_told])
        self._left_out_told = unsaved

    def _report(self) -> None:
        """Tells people what is newly left out of the diff, and what Treadle has repaired."""
        new = [each for each in self._thread.left_out if each not in self._left_out_at_start]
        notes = describe_all(new)
        if paths := sorted({each.path for each in self._saver.repairs}):
            notes.append(
                f"The agent wrote a secret's placeholder over the real text in {name_some(paths)}. "
                "Treadle has put the text back."
            )
        if notes:
            self._context.add_notice(" ".join(notes))
