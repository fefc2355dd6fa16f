"""Makes merges and commits from trees alone, in a throwaway repository on the host."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.git import EMPTY_TREE, GitError, git
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.trees import Pointer, Tree

OURS = "this-task"
"""How conflict markers name the task's side."""
_THEIRS = "theirs"
AUTHOR_EMAIL = "treadle@noreply.invalid"


class Author(NamedTuple):
    name: str
    email: str

    def variables(self, **more: str) -> dict[str, str]:
        """Returns the variables that make git name them as author and committer."""
        parts = {"NAME": self.name, "EMAIL": self.email, **more}
        return {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in parts.items()}


TREADLE = Author("Treadle", AUTHOR_EMAIL)
"""The author where no forge's account is known."""


class Merged(NamedTuple):
    tree: str
    conflicts: list[str]


class Entry(NamedTuple):
    mode: str
    blob: str

    @property
    def is_link(self) -> bool:
        """Says whether it is a symbolic link or a submodule, which can stand for a folder."""
        return self.mode in ("120000", "160000")


class Commits:
    """Git operations on one repository. An empty commit name means "before the first commit"."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cached_git = cache(self._git)
        """A cached `_git`, for queries about objects, which never change."""

    def tree_of(self, name: str) -> str:
        return self._cached_git("rev-parse", f"{name}^{{tree}}") if name else EMPTY_TREE

    def merge_base(self, one: str, *others: str) -> str:
        """Returns the merge base of `one` and a merge of the others, or "" if there is none."""
        return (
            self._cached_git("merge-base", one, *others, ok_code=1) if one and any(others) else ""
        )

    def contains(self, commit: str, ancestor: str) -> bool:
        return ancestor in ("", commit) or self.merge_base(ancestor, commit) == ancestor

    def merge(self, ancestor: str, ours: str, theirs: str) -> Merged:
        """Makes a three-way merge from exactly this ancestor, leaving conflict markers."""
        start = self.commit(self.tree_of(ancestor), [], "")
        for name, side in ((OURS, self._as_pushed(ours, ancestor)), (_THEIRS, theirs)):
            tip = self.commit(self.tree_of(side), [start], name)
            self._git("update-ref", f"refs/heads/{name}", tip)
        options = ["--write-tree", "--name-only", "--no-messages", "-z"]
        try:
            tree, *conflicts = self._git("merge-tree", *options, OURS, _THEIRS, ok_code=1).split(
                "\0"
            )
        except GitError as error:
            raise GitError(f"The merge failed. It needs git 2.38 or newer. {error}") from None
        return Merged(tree, [path for path in conflicts if path])

    def commit(
        self, tree: str, parents: Sequence[str], message: str, author: Author = TREADLE
    ) -> str:
        options = [part for parent in parents for part in ("-p", parent)]
        return self._git("commit-tree", tree, *options, stdin=message.encode(), author=author)

    def parents(self, commit: str) -> list[str]:
        return self._cached_git("rev-parse", f"{commit}^@").split()

    def raw(self, commit: str) -> bytes:
        return git(self.folder, "cat-file", "commit", commit)

    def restore(self, raw: bytes) -> str:
        return self._git("hash-object", "-w", "-t", "commit", "--stdin", stdin=raw)

    @contextmanager
    def pack(self, commit: str, without: str) -> Iterator[IO[bytes]]:
        revisions = f"{commit}\n^{without}\n" if without else f"{commit}\n"
        with tempfile.TemporaryFile() as file:
            arguments = ("pack-objects", "-q", "--revs", "--stdout")
            git(self.folder, *arguments, stdin=revisions.encode(), into=file)
            file.seek(0)
            yield file

    def with_pins(self, tree: str, pins: Mapping[str, str]) -> str:
        """Returns the tree with these submodule pins updated. Pins that it lacks are ignored."""
        if not pins:
            return tree
        present = Tree(self.folder, tree).pins().keys() & pins.keys()
        return self.replacing(tree, {path: Entry("160000", pins[path]) for path in present})

    def changes(self, tree: str, parents: Sequence[str]) -> dict[str, Entry]:
        """Returns the entries that differ from every parent. A deletion has mode 000000."""
        each = [self.differences(self.tree_of(parent), tree) for parent in parents or [""]]
        return {path: entry for path, entry in each[0].items() if all(path in d for d in each)}

    def own_changes(self, tree: str, parents: Sequence[str]) -> dict[str, Entry]:
        """Returns what differs from git's own merge of the parents, such as a dropped side."""
        if len(parents) < 2:
            return self.changes(tree, parents)
        merged, conflicts = self.merge(self.merge_base(*parents), *parents)
        sides = self.changes(tree, parents[:1]) | self.changes(tree, parents[1:])
        return {p: sides[p] for p in conflicts if p in sides} | self.differences(merged, tree)

    def with_pointers(self, tree: str, parents: Sequence[str]) -> tuple[str, dict[Pointer, str]]:
        """Replaces changed LFS files, which a checkpoint holds whole, with pointers.

        Returns the new tree, and the blob that has each pointer's content.
        """
        view, contents, replaced = Tree(self.folder, tree), {}, {}
        if not (tracked := set(view.lfs_paths())):
            return tree, {}
        changed, pointers = self.changes(tree, parents), view.pointers()
        for path in (tracked & changed.keys()) - pointers.keys():
            mode, blob = changed[path]
            if content := self.read(blob):
                contents[pointer := Pointer.to(content)] = blob
                stand_in = self._git("hash-object", "-w", "--stdin", stdin=pointer.text())
                replaced[path] = Entry(mode, stand_in)
        return self.replacing(tree, replaced), contents

    def read(self, blob: str) -> bytes:
        return git(self.folder, "cat-file", "blob", blob)

    def _as_pushed(self, files: str, commit: str) -> str:
        """Replaces unchanged LFS content with the commit's pointers, so that it is no change."""
        whole = self.tree_of(files)
        pointed, _ = self.with_pointers(whole, [commit])
        if pointed == whole:
            return whole
        changed, pointers = self.changes(pointed, [commit]), self.differences(whole, pointed)
        return self.replacing(whole, {p: e for p, e in pointers.items() if p not in changed})

    def differences(self, old: str, new: str) -> dict[str, Entry]:
        listed = self._cached_git("diff-tree", "-r", "-z", "--no-renames", old, new)
        found = re.findall(r":\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0", listed)
        return {path: Entry(mode, blob) for mode, blob, path in found}

    def replacing(self, tree: str, entries: Mapping[str, Entry]) -> str:
        """Returns the tree with these entries put in. Mode 000000 deletes a path."""
        lines = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in entries.items())
        self._git("read-tree", tree)
        self._git("update-index", "-z", "--index-info", stdin=os.fsencode(lines))
        return self._git("write-tree")

    def _git(
        self, *arguments: str, stdin: bytes = b"", ok_code: int = 0, author: Author = TREADLE
    ) -> str:
        output = git(self.folder, *arguments, stdin=stdin, env=author.variables(), ok_code=ok_code)
        return os.fsdecode(output).removesuffix("\n")


@contextmanager
def commits_on(mirror: Mirror, checkpoint: Checkpoint | None) -> Iterator[Commits]:
    with checkpoint.opened(mirror) if checkpoint else mirror.borrowed() as folder:
        yield Commits(folder)
