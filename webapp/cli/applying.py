"""Brings a patch into a work tree. The index stays as it is, and no edit is lost."""

import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from agent_worker.errors import TreadleError
from agent_worker.workspace.diff import split_patch
from webapp.cli.checkout import git

# A person's own settings could otherwise change the patch's whitespace, or refuse it.
APPLY = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace")


class DoesNotApply(TreadleError):
    """Nothing was changed. The message is git's."""


@dataclass
class Applied:
    changed: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    before: str = ""
    """If files were merged, a tree that has them as they were."""


def apply_patch(root: Path, patch: bytes) -> Applied:
    """All of it or nothing, but for what is there already."""
    if not _fits(root, patch) or _fits(root, patch, "--reverse"):
        # After a follow-up, the earlier turns' part may have been applied before.
        sections = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
        patch = b"".join(each for each in sections if not _is_there(root, each))
        if not patch or _is_there(root, patch):
            return Applied()
        if not _fits(root, patch) or _fits(root, patch, "--reverse"):
            return _merge(root, patch)
    _must(root, *APPLY, stdin=patch)
    return Applied(_paths(patch))


def _fits(root: Path, patch: bytes, *options: str) -> bool:
    return git(root, *APPLY, "--check", *options, stdin=patch).returncode == 0


def _is_there(root: Path, patch: bytes) -> bool:
    return _fits(root, patch, "--reverse") and not _fits(root, patch)


def _merge(root: Path, patch: bytes) -> Applied:
    """Git merges only files that match the index, so it gets one that has them as they are now."""
    names = {name for each in split_patch(patch) for name in (each.old_path, each.path)}
    present = [name for name in names if (root / name).is_file() or (root / name).is_symlink()]
    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        listed = b"".join(os.fsencode(name) + b"\0" for name in present)
        _must(root, "update-index", "--add", "-z", "--stdin", stdin=listed, GIT_INDEX_FILE=index)
        before = _must(root, "write-tree", GIT_INDEX_FILE=index).decode().strip()
        done = git(root, *APPLY, "--3way", stdin=patch, GIT_INDEX_FILE=index)
        unmerged = _must(root, "ls-files", "--unmerged", "-z", GIT_INDEX_FILE=index)
    conflicts = sorted({os.fsdecode(name) for name in re.findall(rb"\t([^\0]*)", unmerged)})
    if done.returncode and not conflicts:
        raise DoesNotApply(_complaints(done.stderr))
    return Applied(_paths(patch), conflicts, before)


def _paths(patch: bytes) -> list[str]:
    return list(dict.fromkeys(each.path for each in split_patch(patch)))


def _must(root: Path, *arguments: str, stdin: bytes = b"", **env: str) -> bytes:
    done = git(root, *arguments, stdin=stdin, **env)
    if done.returncode:
        raise TreadleError(f"git {arguments[0]} failed:\n{_complaints(done.stderr)}")
    return done.stdout


def _complaints(stderr: bytes) -> str:
    said = stderr.decode(errors="replace").strip()
    errors = re.findall(r"(?m)^(?:error|fatal): (.*)", said) or [said]
    lines = (each.replace("does not exist in index", "is missing here") for each in errors)
    return "\n".join(f"  {line}" for line in list(dict.fromkeys(lines))[:20])
