"""Stores a turn's checkpoint: its files first, and then its row under the lease."""

from contextlib import suppress
from functools import partial

from django.db import transaction

from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.diff import split_patch
from webapp.threads import announce, models
from webapp.workers.lease import Lease

Stored = dict[str, str | int]


def store(thread: models.Thread, state: Checkpoint, base: str, patch: bytes) -> Stored:
    files = split_patch(patch)
    return {
        "base": base,
        "tree": state.tree,
        "pack_file": thread.write_file(state.dump()),
        "patch_file": thread.write_file(patch),
        "files": len(files),
        "added": sum(file.added for file in files),
        "removed": sum(file.removed for file in files),
    }


def make_current(lease: Lease, locked: models.Thread, stored: Stored) -> None:
    """The caller saves `locked`."""
    rows = models.Checkpoint.objects
    for name in rows.filter(turn=lease.turn).values_list("pack_file", "patch_file").first() or ():
        transaction.on_commit(partial(_discard, locked, name))
    row, _ = rows.update_or_create(turn=lease.turn, defaults=stored)
    locked.checkpoint = lease.thread.checkpoint = row
    announce.thread_changed(locked, in_list=True)


def _discard(thread: models.Thread, name: str) -> None:
    with suppress(OSError):  # It is then swept as an orphan.
        thread.delete_file(name)


def load(thread: models.Thread) -> Checkpoint | None:
    last = thread.checkpoint
    return Checkpoint.load(thread.read_file(last.pack_file)) if last else None
