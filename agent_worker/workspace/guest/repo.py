"""Runs git on one of the workspace's repositories."""

from __future__ import annotations

import errno
import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
GITLINK = "160000"
# Settings of the agent's that would start programs, or write beside its own index.
_SETTINGS = (
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "index.sparse=false",
    "commit.gpgSign=false",
)
_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Treadle"), ("EMAIL", "treadle@noreply.invalid"))
}

# How git says that its disk is full. For an index or a checked-out file, it gives no cause.
NO_SPACE = re.compile(
    rb"(?mi)^(?!.*\bremote\b[ :]).*(: No space left on device|: Disk quota exceeded"
    rb"|Out of diskspace|unable to write (new.index file|file [^:\n]*))$"
)


class GitFailed(Exception):
    pass


class Entry(NamedTuple):
    mode: str
    oid: str


ABSENT = Entry("000000", "0" * 40)


class Change(NamedTuple):
    old: Entry
    new: Entry


class Size(NamedTuple):
    plain: int
    stored: int


class Repo:
    def __init__(
        self, folder: Path, env: Mapping[str, str] | None = None, settings: Iterable[str] = ()
    ) -> None:
        self.folder = folder
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            **_AUTHOR,
            "LC_ALL": "C",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_DIR": str(folder / ".git"),
            "GIT_WORK_TREE": str(folder),
            **(env or {}),
        }
        self._options = [part for each in (*_SETTINGS, *settings) for part in ("-c", each)]
        self.was_denied = False

    def run(self, *arguments: str, stdin: str = "", check: bool = True, **env: str) -> str:
        done = subprocess.run(
            ["git", *self._options, *arguments],
            cwd=self.folder,
            env={**self.env, **env},
            input=os.fsencode(stdin),
            capture_output=True,
        )
        self.was_denied |= b"Permission denied" in done.stderr
        _raise_failure(done, check=check)
        return os.fsdecode(done.stdout)

    def line(self, *arguments: str, stdin: str = "", check: bool = True, **env: str) -> str:
        return self.run(*arguments, stdin=stdin, check=check, **env).rstrip("\n")

    def paths(self, *arguments: str, stdin: Iterable[str] = (), check: bool = True) -> list[str]:
        """Runs a command whose input and output are ended by NUL."""
        output = self.run(*arguments, stdin="".join(f"{path}\0" for path in stdin), check=check)
        return output.split("\0")[:-1]

    def changes(self, command: str, *arguments: str) -> dict[str, Change]:
        """Runs diff-tree, diff-index or diff-files, and returns its changes by path."""
        options = ("-r", "-z", "--raw", "--no-renames", "--ignore-submodules=dirty")
        found = re.findall(
            r":(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)\0", self.run(command, *options, *arguments)
        )
        return {path: Change(Entry(a, x), Entry(b, y)) for a, b, x, y, path in found}

    def pins(self, tree: str) -> dict[str, str]:
        listed = self.run("ls-tree", "-r", "-d", "-z", tree)
        return {path: oid for oid, path in re.findall(r"160000 commit (\w+)\t([^\0]+)\0", listed)}

    def set_entries(self, entries: Mapping[str, Entry], **env: str) -> None:
        """Writes entries to the index. ABSENT removes one."""
        if entries:
            lines = "".join(f"{mode} {oid}\t{path}\0" for path, (mode, oid) in entries.items())
            self.run("update-index", "-z", "--index-info", stdin=lines, check=True, **env)

    def new_objects(self, revisions: Iterable[str]) -> dict[str, Size]:
        """Lists what the revisions reach, less what those that begin with ^ reach."""
        listed = self.run("rev-list", "--objects", "--stdin", stdin=lines(revisions))
        return self.sizes(line[:40] for line in listed.split("\n") if line)

    def sizes(self, oids: Iterable[str], **env: str) -> dict[str, Size]:
        """Returns the sizes of those objects that exist."""
        if not (asked := lines(oids)):
            return {}
        option = "--batch-check=%(objectname) %(objectsize) %(objectsize:disk)"
        listed = self.run("cat-file", option, stdin=asked, check=True, **env)
        found = re.findall(r"(?m)^(\w+) (\d+) (\d+)$", listed)
        return {oid: Size(int(plain), int(stored)) for oid, plain, stored in found}

    def write_pack(self, revisions: Iterable[str], target: Path) -> None:
        with target.open("wb") as file:
            self.pipe(["pack-objects", "-q", "--revs", "--stdout"], lines(revisions), file.fileno())

    def write_blob(self, oid: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            self.pipe(["cat-file", "blob", oid], "", file.fileno())

    def pipe(self, arguments: list[str], stdin: str, stdout: int) -> None:
        done = subprocess.run(
            ["git", *self._options, *arguments],
            cwd=self.folder,
            env=self.env,
            input=stdin.encode(),
            stdout=stdout,
            stderr=subprocess.PIPE,
        )
        _raise_failure(done, check=True)


def _raise_failure(done: subprocess.CompletedProcess[bytes], *, check: bool) -> None:
    """Raises for a full disk even without `check`, or a sound file would pass for unreadable."""
    if done.returncode and NO_SPACE.search(done.stderr):
        raise OSError(errno.ENOSPC, "No space left on device")
    if done.returncode and check:
        raise GitFailed(done.stderr.decode(errors="replace").strip())


def lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def parents_of(path: str) -> list[str]:
    """Returns the folders that hold a path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]
