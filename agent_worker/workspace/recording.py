"""Turns a snapshot into a pack and a patch, in a repository that no agent can write.

Nothing here holds more than a piece of a file in memory.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from agent_worker.workspace.blobs import blob_sizes
from agent_worker.workspace.checkpoint import MAX_BYTES, State
from agent_worker.workspace.git import EMPTY_TREE, GitError, git

MAX_PATCH_BYTES = 1024**3
# Git takes over 100 bytes of memory for each line that it compares.
MAX_TEXT_BYTES = 16 * 1024**2
MAX_TEXT_LINES = 500_000
_DIFF = (
    *("diff-tree", "-r", "--patch", "--binary", "--find-renames"),
    *("--no-ext-diff", "--no-textconv", "--ignore-submodules=none"),
)


def receive(repository: Path, pack: IO[bytes] | bytes, state: State, base: str) -> None:
    """Imports a pack from the sandbox. Raises GitError unless it is valid and complete."""
    try:
        git(repository, "index-pack", "--stdin", "--strict", stdin=pack, timeout=300)
        listed = _objects(repository, state.roots() | state.provided(base))
        names = re.sub(rb"(?m) .*", b"", listed)
        sizes = git(repository, "cat-file", "--batch-check=%(objectsize)", stdin=names).split()
        if any(int(size) > MAX_BYTES for size in sizes):
            raise GitError(f"a file is larger than {MAX_BYTES // 1024**2} MB")
    except GitError as error:
        raise GitError(
            f"Git refuses the changes as unsafe or damaged ({error}). They are still in the "
            "workspace: ask the agent to fix or remove that file."
        ) from error


def compared_trees(state: State, base: str) -> list[tuple[str, str]]:
    """Returns the pairs of trees whose differences make up the diff."""
    inner = [(each.before, each.after) for each in state.changed_submodules()]
    return [
        (f"{old}^{{tree}}", f"{new}^{{tree}}")
        for old, new in [(base or EMPTY_TREE, state.tree), *inner]
    ]


def write_patch(repository: Path, state: State, base: str, into: IO[bytes]) -> None:
    attributes = repository / "info/attributes"
    attributes.parent.mkdir(exist_ok=True)
    for trees in compared_trees(state, base):
        listed = git(repository, "diff-tree", "-r", "-z", "--no-renames", *trees)
        if changes := re.findall(r":\d+ \d+ (\w+) (\w+) \w\0([^\0]+)\0", os.fsdecode(listed)):
            too_long = _too_long_as_text(repository, changes)
            attributes.write_bytes(b"".join(map(_as_binary, too_long)))
            git(repository, *_DIFF, *trees, timeout=300, into=into, limit=MAX_PATCH_BYTES)


def _too_long_as_text(repository: Path, changes: list[tuple[str, str, str]]) -> Iterator[bytes]:
    """Yields the paths to diff as binary. A change is an old blob, a new blob and a path."""
    sizes = blob_sizes(repository, [blob for change in changes for blob in change[:2]])

    def is_long(blob: str) -> bool:
        if not MAX_TEXT_LINES < sizes.get(blob, 0) <= MAX_TEXT_BYTES:
            return sizes.get(blob, 0) > MAX_TEXT_BYTES
        return git(repository, "cat-file", "blob", blob).count(b"\n") > MAX_TEXT_LINES

    return (os.fsencode(path) for old, new, path in changes if is_long(old) or is_long(new))


def _as_binary(path: bytes) -> bytes:
    """Returns a line of attributes for exactly this path."""
    pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", path)
    return b'"/%s" -diff\n' % re.sub(rb'["\\\n]', lambda match: b"\\%03o" % match[0][0], pattern)


def write_pack(
    repository: Path, state: State, base: str, into: IO[bytes], earlier: State | None = None
) -> None:
    """Packs what the mirror lacks. With `earlier`, that is only what has changed since then."""
    revisions = state.roots() | state.provided(base)
    similar = []
    if earlier:
        revisions |= {f"^{root}" for root in earlier.roots()}
        similar = [earlier.tree, *(each.after for each in earlier.submodules)]
    # Git stores a file as a delta against its namesake in a tree that is listed with a minus.
    listed = "".join(f"-{tree}\n" for tree in similar).encode() + _objects(repository, revisions)
    git(repository, "pack-objects", "-q", "--stdout", stdin=listed, timeout=300, into=into)


def _objects(repository: Path, revisions: Iterable[str]) -> bytes:
    # What is left out comes first, so that it also hides a root of the same name.
    asked = "".join(f"{each}\n" for each in sorted(revisions, key=lambda each: each[0] != "^"))
    return git(repository, "rev-list", "--objects", "--stdin", stdin=asked.encode(), timeout=300)
