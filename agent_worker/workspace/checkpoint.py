"""A workspace at one step, as changes to its base commit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agent_worker.workspace.git import EMPTY_TREE, GitError, git
from agent_worker.workspace.mirror import Mirror

MAX_BYTES = 100 * 1024**2
_DIFF = (
    "diff-tree",
    "-r",
    "--patch",
    "--binary",
    "--find-renames",
    "--no-ext-diff",
    "--no-textconv",
)


@dataclass(frozen=True)
class Checkpoint:
    tree: str
    pack: bytes
    """The objects of the tree that the base commit lacks."""

    @classmethod
    def load(cls, data: bytes) -> "Checkpoint":
        if not re.match(rb"[0-9a-f]{40}\nPACK", data):
            raise GitError("The sandbox returned something that is no snapshot.")
        return cls(data[:40].decode(), data[41:])

    def dump(self) -> bytes:
        return f"{self.tree}\n".encode() + self.pack

    def verified_patch(self, mirror: Mirror, base: str) -> bytes:
        with self.opened(mirror) as trusted:
            trees = (f"{base or EMPTY_TREE}^{{tree}}", f"{self.tree}^{{tree}}")
            return git(trusted, *_DIFF, *trees, timeout=300, limit=2 * MAX_BYTES)

    @contextmanager
    def opened(self, mirror: Mirror) -> Iterator[Path]:
        """Check what came out of the sandbox in a repository made for it, and yield that."""
        with mirror.borrowed() as trusted:
            try:
                git(trusted, "index-pack", "--stdin", "--strict", stdin=self.pack, timeout=300)
            except GitError as error:
                raise GitError(
                    f"Git refuses the changes as unsafe or damaged ({error}). They are still in "
                    "the workspace: ask the agent to mend or remove that file."
                ) from None
            yield trusted
