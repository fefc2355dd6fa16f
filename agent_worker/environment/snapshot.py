"""Packs what a set-up made, and hands it to tasks. All of it happens inside the sandbox."""

import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from posixpath import basename

from agent_worker.errors import TreadleError
from agent_worker.sandbox.protocol import CACHE, Command, Finished, Sandbox
from agent_worker.stop import Stop
from agent_worker.workspace.git import git
from agent_worker.workspace.mirror import Mirror

TIMEOUT_SECONDS = 1800
MAX_LOCK_FILES = 500
LOCK_FILES = [
    "requirements.txt",
    "constraints.txt",
    "pyproject.toml",
    "setup.cfg",
    "poetry.lock",
    "uv.lock",
    "Pipfile.lock",
    "package.json",
    "package-lock.json",
    "yarn.lock",
    "pnpm-lock.yaml",
    "go.mod",
    "go.sum",
    "Cargo.toml",
    "Cargo.lock",
    "Gemfile.lock",
    "composer.lock",
]

_SCRIPT = files(__package__).joinpath("snapshot.sh").read_text("utf-8")
_REQUIREMENTS = re.compile(r"requirements([-_.][\w-]+|/[\w-]+)\.txt$")


def lock_files(mirror: Mirror, base: str) -> dict[str, str]:
    """The files that say what to install, with their blobs. Empty for those a task could add."""
    found = dict.fromkeys(LOCK_FILES, "")
    listing = git(mirror.path, "ls-tree", "-rz", base) if base else b""
    for entry in listing.decode(errors="replace").split("\0"):
        facts, _, path = entry.partition("\t")
        if basename(path) in LOCK_FILES or _REQUIREMENTS.search(path):
            found[path] = facts.split()[2]
    return dict(list(found.items())[:MAX_LOCK_FILES])


def begin(sandbox: Sandbox) -> None:
    sandbox.run(Command(["touch", "/tmp/.treadle-began"], 30))


def pack(sandbox: Sandbox, locks: Iterable[str], secrets: Iterable[str], stop: Stop) -> None:
    lines = "".join(f"{value}\n" for value in secrets).encode()
    finished = _act(sandbox, ["pack", *locks], stop, lines)
    if finished.exit_code == 3:
        names = ", ".join(finished.head.decode(errors="replace").split("\n")[:-1])
        raise TreadleError(
            f"The set-up left a secret in {names}, so its result is refused: the agent could read "
            "it. Have the script delete that at its end, then retry."
        )
    _require(finished, "kept")


def unpack(sandbox: Sandbox, stop: Stop) -> None:
    _require(_act(sandbox, ["unpack"], stop), "unpacked")


def due(sandbox: Sandbox, locks: Iterable[str], stop: Stop) -> list[str]:
    """Which of `setup` and `resume` have to run."""
    return _act(sandbox, ["due", *locks], stop).head.decode(errors="replace").split()


def mark_locks(sandbox: Sandbox, locks: Iterable[str], stop: Stop) -> None:
    _act(sandbox, ["mark_locks", *locks], stop)


def mark_resumed(sandbox: Sandbox, stop: Stop) -> None:
    _act(sandbox, ["mark_resumed"], stop)


def _act(sandbox: Sandbox, arguments: Sequence[str], stop: Stop, stdin: bytes = b"") -> Finished:
    argv = ["/bin/bash", "-c", _SCRIPT, "snapshot", CACHE, *arguments]
    finished = sandbox.run(Command(argv, TIMEOUT_SECONDS, stdin=stdin), stop)
    stop.check()
    return finished


def _require(finished: Finished, verb: str) -> None:
    if not finished.ok:
        printed = finished.head[-500:].decode(errors="replace").strip()
        raise TreadleError(f"The result of the set-up could not be {verb}: {printed}")
