"""Tracks, packs and unpacks the output of setup scripts, through a script in the sandbox."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from agent_worker.errors import DiskFull, TreadleError
from agent_worker.lib.stop import Stop
from agent_worker.lib.text import end_of
from agent_worker.sandbox.bytecode import LOADER, call_input
from agent_worker.sandbox.guest.setup_outputs import FOUND_SECRET, IS_LARGE, LOCK_FILE
from agent_worker.sandbox.guest_sandbox import guest_source
from agent_worker.sandbox.protocol import CACHE, LAYER, STATE, Command, Finished, Sandbox
from agent_worker.workspace.git import git
from agent_worker.workspace.mirror import Mirror

TIMEOUT_SECONDS = 1800
# Python's words and tar's, which for a write that was cut short give no cause.
_NO_SPACE = re.compile(rb"No space left on device|Disk quota exceeded|Wrote only \d+ of")
_SOURCES = {"setup_outputs": guest_source("setup_outputs")}


def lock_files(mirror: Mirror, base: str) -> list[str]:
    """Lists the files that say what to install, with their blob ids."""
    return list(_lock_files(mirror.path, base)) if base else []


@lru_cache
def _lock_files(repository: Path, commit: str) -> list[str]:
    entries = git(repository, "ls-tree", "-rz", commit).decode(errors="replace").split("\0")
    return [entry for entry in entries if LOCK_FILE.search(entry.partition("\t")[2])]


def act(sandbox: Sandbox, action: str, stop: Stop | None = None, **arguments: object) -> Finished:
    request = {"state": STATE, "cache": CACHE, "action": action, "arguments": arguments}
    argv, stdin = ["python3", "-ISc", LOADER], call_input(_SOURCES, request)
    command = Command(argv, TIMEOUT_SECONDS, stdin=stdin, system=True, exempt=True)
    finished = sandbox.run(command, stop)
    if stop:
        stop.check()
    if not finished.ok and _NO_SPACE.search(finished.head):
        raise DiskFull("the setup")
    return finished


@contextmanager
def as_setup_output(sandbox: Sandbox, *, protect: bool) -> Iterator[None]:
    """Keeps files made in the block out of the diff. With `protect`, only lock files can change."""
    noted = act(sandbox, "before", protect=protect).ok
    try:
        yield
    finally:
        if noted:
            act(sandbox, "after")


def pack(
    sandbox: Sandbox, secrets: Sequence[str], stop: Stop, can_mount: Callable[[], bool]
) -> bool:
    """Puts the setup's files in CACHE. Returns True if it left large ones in place, as layers."""
    finished = act(sandbox, "pack", stop, secrets=secrets)
    if finished.exit_code == FOUND_SECRET:
        raise TreadleError(
            f"The setup left a secret in {finished.head.decode(errors='replace')}, so its result "
            "is refused: the agent could read it. Have the script delete that, then retry."
        )
    layers = False
    if finished.exit_code == IS_LARGE:
        layers = can_mount()
        finished = act(sandbox, "store", stop, layers=layers)
    _require(finished, "kept")
    return layers


def unpack(sandbox: Sandbox, stop: Stop) -> None:
    _require(act(sandbox, "unpack", stop, layer=LAYER), "unpacked")


def _require(finished: Finished, verb: str) -> None:
    if not finished.ok:
        printed = end_of(finished.head)
        raise TreadleError(f"The result of the setup could not be {verb}: {printed}")
