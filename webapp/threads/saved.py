"""Loads a thread's checkpoints from storage."""

from collections.abc import Iterator
from dataclasses import dataclass

from agent_worker.lib.stop import Stop
from agent_worker.workspace.checkpoint import Checkpoint
from webapp.lib.storage import blocks
from webapp.repos.source import Source
from webapp.threads import models

# In data format 1 the file began with a line that named the tree.
_FORMAT_1_HEADER_BYTES = 41


@dataclass(frozen=True)
class _StoredPack:
    thread: models.Thread
    name: str

    def __iter__(self) -> Iterator[bytes]:
        return blocks.read_all(self.thread, self.name)


def load(thread: models.Thread, stop: Stop | None = None) -> Checkpoint | None:
    return load_row(thread, thread.checkpoint, stop or Stop()) if thread.checkpoint else None


def load_row(thread: models.Thread, row: models.Checkpoint, stop: Stop) -> Checkpoint:
    """Loads a checkpoint, and brings the commits that it builds on to this host."""
    manifest = thread.manifest_of(row)
    if not manifest.packs:
        pack = thread.read_file(row.pack_file)[_FORMAT_1_HEADER_BYTES:]
        return Checkpoint(manifest.state, [[pack]])
    source = Source(thread.repository)
    for commit in manifest.needs:
        source.ensure(commit, stop)
    return Checkpoint(manifest.state, [_StoredPack(thread, name) for name in manifest.packs])
