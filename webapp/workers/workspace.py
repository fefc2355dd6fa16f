"""A thread's workspace on this host: opened from the newest state, and recorded to storage."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction

from agent_worker.errors import TreadleError
from agent_worker.events import Live, Notice
from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.toolchains import find_toolchains
from agent_worker.stop import Stop
from agent_worker.workspace.checkout import check_out, missing_parts, remove_workspace, snapshot
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.diff import split_patch
from agent_worker.workspace.mirror import Mirror
from webapp.database import release_connection
from webapp.repos.actions import remember_branches
from webapp.repos.bases import recover_base, store_base
from webapp.threads import announce, models
from webapp.workers.journal import DatabaseJournal
from webapp.workers.lease import Lease, LeaseLost

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30
# A model that answers sooner than this is not kept waiting for a checkpoint.
THINKING_SECONDS = 0.2


class Workspace:
    def __init__(self, lease: Lease, journal: DatabaseJournal) -> None:
        self._lease = lease
        self._journal = journal
        self._thread = thread = lease.thread
        home = settings.CONFIG.home
        self._mirror = Mirror(home / "mirrors" / f"{thread.repository_id}.git")
        self._folders = home / "workspaces" / str(thread.pk)
        self._cached = (self._folders / str(thread.workspace)).exists()
        self._name = thread.workspace if self._cached else uuid.uuid4()
        chosen = [t for t in find_toolchains(Path.home()) if t.name in thread.repository.toolchains]
        layout = Layout(self._folders / str(self._name), self._mirror.objects, chosen, [home])
        self.sandbox = Bubblewrap(
            layout, Egress(settings.CONFIG.private_hosts.lower().replace(",", " ").split())
        )
        self._saved_at = -float("inf")
        self._saved_calls = 0

    def open(self, stop: Stop) -> list[str]:
        """Get the files ready. Returns what the model must be told about them."""
        thread = self._thread
        if thread.workspace is None:
            self._journal.show([Live("waiting", "Fetching the repository")])
            release_connection()
            listing = self._mirror.update(thread.repository.remote(), stop)
            remember_branches(thread.repository, listing)
            thread.branch, thread.base_commit = listing.resolve(thread.branch)
        elif thread.base_commit and not self._mirror.has(thread.base_commit):
            recover_base(thread.repository, self._mirror, thread.base_commit, stop)
        self._mirror.ensure(stop)
        notes = [] if self._cached else self._rebuild(stop)
        stop.check()
        if self._mirror.shallow():
            notes.append("The repository is a shallow clone: its history is cut short.")
        return notes

    def _rebuild(self, stop: Stop) -> list[str]:
        thread, notes = self._thread, list[str]()
        last = thread.checkpoint
        saved = Checkpoint.load(thread.read_file(last.pack_file)) if last else None
        self._journal.show([Live("waiting", "Starting the sandbox")])
        release_connection()
        remove_workspace(self._folders)
        check_out(self.sandbox, self._mirror, thread.branch, thread.base_commit, saved, stop)
        if not thread.workspace and (notes := missing_parts(self.sandbox)):
            self._journal.add_events([Notice(text=" ".join(notes))])
        if thread.workspace:
            notes.append(
                "The workspace was rebuilt from a checkpoint. All earlier changes are there as "
                "uncommitted ones; ignored files are gone."
            )
        if thread.unsaved_calls:
            notes.append(f"What the last {thread.unsaved_calls} tool calls did to files is lost.")
            self._journal.add_events([Notice(text=" ".join(notes))])
        with self._lease.writing() as locked:
            locked.workspace, locked.unsaved_calls = self._name, 0
            locked.branch, locked.base_commit = thread.branch, thread.base_commit
            locked.save()
        return notes

    @contextmanager
    def saving_meanwhile(self) -> Iterator[None]:
        """Make a checkpoint during the block, if one is due and the block lasts long enough."""
        due = time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS
        if not due or self._journal.calls_started == self._saved_calls:
            yield
            return
        timer = threading.Timer(THINKING_SECONDS, self._save_aside)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _save_aside(self) -> None:
        try:
            self._save()
        except (TreadleError, LeaseLost, OSError) as error:
            # The checkpoint at the turn's end reports what is still wrong by then.
            log.warning("No checkpoint for thread %s: %s", self._thread.pk, type(error).__name__)
        finally:
            connection.close()

    def save_at_end(self) -> None:
        if self._journal.calls_started or (self._cached and self._thread.unsaved_calls):
            self.sandbox.close()  # So that nothing in the background writes during or after it.
            self._save()

    def _save(self) -> None:
        thread, base = self._thread, self._thread.base_commit
        self._saved_at, self._saved_calls = time.monotonic(), self._journal.calls_started
        state = snapshot(self.sandbox, base)
        unchanged = thread.checkpoint and thread.checkpoint.tree == state.tree
        fields = None if unchanged else self._store(state)
        with self._lease.writing() as locked:
            if fields:
                replaced = models.Checkpoint.objects.filter(turn=self._lease.turn).first()
                locked.checkpoint = thread.checkpoint = models.Checkpoint.objects.update_or_create(
                    turn=self._lease.turn, defaults=fields
                )[0]
                if replaced:
                    transaction.on_commit(lambda: self._delete_files(replaced))
                announce.thread_changed(locked, in_list=True)
            locked.unsaved_calls = 0
            locked.save(update_fields=["checkpoint", "unsaved_calls"])

    def _store(self, state: Checkpoint) -> dict[str, str | int]:
        thread, base = self._thread, self._thread.base_commit
        patch = state.verified_patch(self._mirror, base)
        if base:
            store_base(thread.repository, self._mirror, base)
        files = split_patch(patch)
        return {
            "tree": state.tree,
            "pack_file": thread.write_file(state.dump()),
            "patch_file": thread.write_file(patch),
            "files": len(files),
            "added": sum(file.added for file in files),
            "removed": sum(file.removed for file in files),
        }

    def _delete_files(self, checkpoint: models.Checkpoint) -> None:
        self._thread.delete_file(checkpoint.pack_file)
        self._thread.delete_file(checkpoint.patch_file)
