"""Merges and commits, made from trees alone in a throwaway repository on the host."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.git import EMPTY_TREE, GitError, git
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.trees import Pointer, Tree

OURS = "this-task"
"""How conflict markers name the task's side."""
_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Treadle"), ("EMAIL", "treadle@noreply.invalid"))
}


class Merged(NamedTuple):
    tree: str
    conflicts: list[str]


class Entry(NamedTuple):
    mode: str
    blob: str


class Commits:
    """An empty name stands for the state before a repository's first commit."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def tree_of(self, name: str) -> str:
        return self._ask("rev-parse", f"{name}^{{tree}}") if name else EMPTY_TREE

    def merge_base(self, one: str, *others: str) -> str:
        """Of `one` and a merge of the others. Empty if they share no history."""
        return self._ask("merge-base", one, *others, fine=1) if one and any(others) else ""

    def contains(self, commit: str, ancestor: str) -> bool:
        return not ancestor or self.merge_base(ancestor, commit) == ancestor

    def merge(self, ancestor: str, ours: str, theirs: str, their_name: str) -> Merged:
        """Three ways, from exactly this ancestor. Conflicts are left marked in the files."""
        start = self.commit(self.tree_of(ancestor), [], "")
        for name, side in ((OURS, ours), (their_name, theirs)):
            tip = self.commit(self.tree_of(side), [start], name)
            self._ask("update-ref", f"refs/heads/{name}", tip)
        options = ["--write-tree", "--name-only", "--no-messages", "-z"]
        try:
            tree, *conflicts = self._ask("merge-tree", *options, OURS, their_name, fine=1).split(
                "\0"
            )
        except GitError as error:
            raise GitError(f"The merge failed. It takes git 2.38 or newer. {error}") from None
        return Merged(tree, [path for path in conflicts if path])

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [part for parent in parents for part in ("-p", parent)]
        return self._ask("commit-tree", tree, *options, stdin=message.encode())

    def raw(self, commit: str) -> bytes:
        return git(self.folder, "cat-file", "commit", commit)

    def restore(self, raw: bytes) -> str:
        return self._ask("hash-object", "-w", "-t", "commit", "--stdin", stdin=raw)

    def pack(self, name: str, *without: str) -> bytes:
        revisions = "".join([f"{name}\n", *(f"^{each}\n" for each in without if each)])
        return git(
            self.folder, "pack-objects", "-q", "--revs", "--stdout", stdin=revisions.encode()
        )

    def checkpoint(self, tree: str, base: str) -> Checkpoint:
        return Checkpoint(tree, self.pack(tree, base and self.tree_of(base)))

    def changes(self, tree: str, parents: Sequence[str]) -> dict[str, Entry]:
        """By path, what the tree has from none of the parents. What it deletes has mode 000000."""
        each = [self._differences(self.tree_of(parent), tree) for parent in parents or [""]]
        return {path: entry for path, entry in each[0].items() if all(path in d for d in each)}

    def with_pointers(self, tree: str, parents: Sequence[str]) -> tuple[str, dict[Pointer, str]]:
        """A checkpoint holds changed LFS files whole. Also returns each new pointer's blob."""
        view, contents, replaced = Tree(self.folder, tree), {}, {}
        if not (tracked := set(view.lfs_paths())):
            return tree, {}
        changed, pointers = self.changes(tree, parents), view.pointers()
        for path in (tracked & changed.keys()) - pointers.keys():
            mode, blob = changed[path]
            if content := self.read(blob):
                contents[pointer := Pointer.to(content)] = blob
                stand_in = self._ask("hash-object", "-w", "--stdin", stdin=pointer.text())
                replaced[path] = Entry(mode, stand_in)
        return self._replacing(tree, replaced), contents

    def read(self, blob: str) -> bytes:
        return git(self.folder, "cat-file", "blob", blob)

    def _differences(self, old: str, new: str) -> dict[str, Entry]:
        listed = self._ask("diff-tree", "-r", "-z", "--no-renames", old, new)
        found = re.findall(r":\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0", listed)
        return {path: Entry(mode, blob) for mode, blob, path in found}

    def _replacing(self, tree: str, entries: Mapping[str, Entry]) -> str:
        lines = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in entries.items())
        self._ask("read-tree", tree)
        self._ask("update-index", "-z", "--index-info", stdin=os.fsencode(lines))
        return self._ask("write-tree")

    def _ask(self, *arguments: str, stdin: bytes = b"", fine: int = 0) -> str:
        output = git(self.folder, *arguments, stdin=stdin, env=_AUTHOR, fine=fine)
        return os.fsdecode(output).removesuffix("\n")


@contextmanager
def commits_on(mirror: Mirror, checkpoint: Checkpoint | None) -> Iterator[Commits]:
    with checkpoint.opened(mirror) if checkpoint else mirror.borrowed() as folder:
        yield Commits(folder)
