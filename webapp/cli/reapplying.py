"""Works out what a checkout still needs when it has had an earlier state of the same task."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from agent_worker.workspace.diff import paths_in
from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.checkout import git, say
from webapp.cli.patches import (
    APPLY,
    DoesNotApply,
    Patch,
    Pin,
    checked_git,
    fits,
    names_in,
    sections_of,
)
from webapp.cli.submodules import has_commit, is_checked_out


class Position(NamedTuple):
    """Shows whether a checkout has since been switched to another branch, or stashed."""

    head: str = ""
    branch: str = ""
    stash: str = ""

    @classmethod
    def of(cls, root: Path) -> "Position":
        head, stash = (say(root, "rev-parse", "-q", "--verify", n) for n in ("HEAD", "refs/stash"))
        return cls(head, say(root, "branch", "--show-current"), stash)


class Record:
    """The changes that a checkout last shared with a task, kept in its git folder.

    Those are the task's patch after an apply, and the checkout's own after a send.
    """

    def __init__(self, root: Path, task: Task) -> None:
        folder = root / os.fsdecode(checked_git(root, "rev-parse", "--git-path", "treadle")[:-1])
        self._root, self._task = root, task
        self._file, self._sent = folder / f"applied/{task.id}", folder / f"sent/{task.id}"

    def read(self, backend: Backend) -> Patch | None:
        self._settle(backend)
        if not self._file.exists():
            return None
        header, _, patch = self._file.read_bytes().partition(b"\n")
        return Patch.read(patch, os.fsdecode(header).partition(" ")[0])

    def position(self) -> Position:
        """Returns where the checkout stood when it shared the changes that `read` has returned."""
        header = self._file.read_bytes().partition(b"\n")[0] if self._file.exists() else b""
        return Position(*os.fsdecode(header).split(" ")[1:])

    def write(self, base: str, patch: bytes) -> None:
        _write(self._file, self._header(base) + patch)

    def expect(self, tree: str, base: str, patch: bytes) -> None:
        """Notes changes that were sent. They count as shared only once the task has merged them."""
        _write(self._sent, f"{tree}\n".encode() + self._header(base) + patch)

    def _header(self, base: str) -> bytes:
        return os.fsencode(" ".join([base, *Position.of(self._root)]) + "\n")

    def _settle(self, backend: Backend) -> None:
        if not self._sent.exists():
            return
        tree, _, rest = self._sent.read_bytes().partition(b"\n")
        states = {each.tree: each.state for each in backend.sent_changes(self._task)}
        if (state := states.get(tree.decode())) == "merged":
            _write(self._file, rest)
        if state != "waiting":
            self._sent.unlink()


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def pins_since(earlier: Patch, now: Patch) -> dict[str, Pin]:
    """Returns the pins to set, including those that undo the earlier patch.

    On another base, a pin that has left the diff may have been merged, so it is left alone.
    """
    undone = {path: Pin(pin.new, pin.old) for path, pin in earlier.pins.items()}
    return (undone if earlier.base == now.base else {}) | now.pins


def files_since(root: Path, earlier: Patch, now: Patch, env: Mapping[str, str]) -> list[bytes]:
    """Returns the sections to apply. A file with an outdated change gets the diff from there."""
    outdated = _still_applied(root, [each for each in earlier.files if each not in now.files])
    if not outdated:
        return now.files
    names, size = names_in(outdated), 0
    while size != (size := len(names)):  # A rename ties two names together.
        names |= names_in(s for s in earlier.files + now.files if names & {*paths_in(s)})
    old, new = (_tree_after(root, each, names, env) for each in (earlier, now))
    step = checked_git(
        root, "diff-tree", "-r", "--patch", "--binary", "-M", old, new, stdin=b"", **env
    )
    return [each for each in now.files if not names & {*paths_in(each)}] + sections_of(step)


def _still_applied(root: Path, sections: list[bytes]) -> list[bytes]:
    """Returns the sections that the user has not discarded since."""
    by_path: dict[str, bytes] = {}
    for each in sections:  # A file that changes its type has two.
        by_path[paths_in(each)[0]] = by_path.get(paths_in(each)[0], b"") + each
    kept = (each for each in by_path.values() if fits(root, each, "-R") or not fits(root, each))
    return sections_of(b"".join(kept))


def _tree_after(root: Path, patch: Patch, names: set[str], env: Mapping[str, str]) -> str:
    """Writes a tree of these files as the task had them."""
    if patch.base and not has_commit(root, patch.base):
        raise DoesNotApply(f"  undoing an earlier apply needs the commit {patch.base[:10]}")
    entries = _entries(root, patch.base, "", patch.pins) if patch.base else {}
    lines = "".join(f"{entries[name]}\t{name}\0" for name in names & entries.keys())
    sections = b"".join(each for each in patch.files if names & {*paths_in(each)})
    with tempfile.TemporaryDirectory() as folder:
        env = {**env, "GIT_INDEX_FILE": f"{folder}/index"}
        checked_git(root, "update-index", "-z", "--index-info", stdin=os.fsencode(lines), **env)
        if sections:
            checked_git(root, *APPLY, "--cached", stdin=sections, **env)
        return checked_git(root, "write-tree", stdin=b"", **env).decode().strip()


def _entries(root: Path, commit: str, prefix: str, pins: Mapping[str, Pin]) -> dict[str, str]:
    """Returns the mode and blob of each file that a patch starts from, in submodules too."""
    found = {}
    listing = os.fsdecode(git(root / prefix, "ls-tree", "-r", "-z", commit).stdout)
    for mode, oid, name in re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)\0", listing):
        path = prefix + name
        if mode != "160000":
            found[path] = f"{mode} {oid}"
        elif is_checked_out(root / path):
            moved = pins[path].new if path in pins else ""
            start = moved if moved and has_commit(root / path, moved) else oid
            found |= _entries(root, start, f"{path}/", pins)
    return found
