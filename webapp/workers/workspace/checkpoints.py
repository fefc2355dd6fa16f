"""Stores a turn's checkpoint: its files first, and then its row under the lease.

A checkpoint stores only what has changed since the turn before, and names that turn's files for
the rest. So only the files of the turn under way are ever replaced.
"""

import tempfile
from contextlib import suppress
from functools import partial

from django.db import transaction

from agent_worker.lib.stop import Stop
from agent_worker.workspace.checkpoint import MAX_BYTES, State
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.recording import compared_trees, write_pack, write_patch
from webapp.lib.db.connections import release_connection
from webapp.lib.storage import blocks
from webapp.repos.source import Source
from webapp.threads import models
from webapp.threads.diffs import base_files
from webapp.threads.diffs.stored_diff import write_diff
from webapp.threads.live import announce
from webapp.threads.saved import load as load
from webapp.threads.saved import load_row
from webapp.workers.turn.lease import Lease

# Every save reads the packs that it builds on, so past these it starts again from the base.
MAX_PACKS = 50
MAX_PACK_BYTES = 3 * MAX_BYTES

Stored = dict[str, str | int | bytes]


def store(
    thread: models.Thread,
    turn: models.Turn | None,
    source: Source,
    git: Commits,
    state: State,
    base: str,
) -> Stored:
    """Writes a checkpoint's files, and returns its row's fields for `make_current`.

    `git` must already have the state's objects, verified. `turn` is None for a turn yet to be made.
    """
    pins = {each.path: each.commit for each in state.changed_submodules()}
    state.pinned_tree = git.with_pins(state.tree, pins)
    rows = thread.checkpoints.order_by("turn")
    earlier = (rows.filter(turn__lt=turn.pk) if turn else rows).last()
    release_connection()
    with tempfile.TemporaryFile() as patch:
        write_patch(git.folder, state, base, patch)
        patch.seek(0)
        diff = write_diff(thread, patch, thread.stored_diff(earlier) if earlier else None)
    if diff.files:
        base_files.store(thread, git.folder, compared_trees(state, base))
    manifest = _store_pack(thread, git, state, base, earlier)
    manifest.index_at = diff.index_at
    source.keep(base, state.needs)
    return {
        "base": base,
        "tree": state.pinned_tree,
        "sealed_manifest": thread.key.seal(manifest.dump()),
        "pack_file": manifest.packs[-1],
        "patch_file": diff.name,
        "files": diff.files,
        "added": diff.added,
        "removed": diff.removed,
    }


def _store_pack(
    thread: models.Thread, git: Commits, state: State, base: str, earlier: models.Checkpoint | None
) -> models.Manifest:
    manifest, since = models.Manifest(state=state, needs=state.needs), None
    if earlier:
        before = thread.manifest_of(earlier)
        if 0 < len(before.packs) < MAX_PACKS and before.pack_bytes < MAX_PACK_BYTES:
            needs = sorted({*before.needs, earlier.base, *state.needs} - {base, ""})
            manifest, since = (
                before.model_copy(update={"state": state, "needs": needs}),
                before.state,
            )
            if earlier.base != base:
                Source(thread.repository).ensure(earlier.base, Stop())
            load_row(thread, earlier, Stop()).unpack_into(git.folder)
    with tempfile.TemporaryFile() as pack, blocks.BlockWriter(thread) as writer:
        write_pack(git.folder, state, base, pack, since)
        manifest.pack_bytes += pack.tell()
        pack.seek(0)
        while block := pack.read(blocks.BLOCK_BYTES):
            writer.add(block)
        writer.save()
    manifest.packs = [*manifest.packs, writer.name]
    return manifest


def make_current(lease: Lease, locked: models.Thread, stored: Stored) -> None:
    """Writes the turn's checkpoint row, and sets it on `locked`, which the caller saves."""
    rows = locked.checkpoints
    if locked.checkpoint and locked.checkpoint.turn_id > lease.turn.pk:
        # People's edits during the turn built on the files that this replaces, and are in it.
        locked.turns.filter(pk__gt=lease.turn.pk, job=models.Job.EDIT).delete()
    names = rows.filter(turn=lease.turn).values_list("pack_file", "patch_file").first() or ()
    # A write that got no answer is tried again, and then finds its own files named.
    for name in (each for each in names if each not in stored.values()):
        transaction.on_commit(partial(_discard, locked, name))
    row, _ = rows.update_or_create(turn=lease.turn, defaults=stored)
    locked.checkpoint = lease.thread.checkpoint = row
    announce.thread_changed(locked, in_list=True)


def _discard(thread: models.Thread, name: str) -> None:
    with suppress(OSError):  # It is then swept as an orphan.
        thread.delete_file(name)
