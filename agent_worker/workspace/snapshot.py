"""Gets a snapshot out of a sandbox, a piece at a time."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from agent_worker.sandbox.protocol import STATE, Command, Sandbox
from agent_worker.workspace.checkout import PIECE_BYTES, TIMEOUT_SECONDS, require, run_guest
from agent_worker.workspace.checkpoint import MAX_BYTES, State
from agent_worker.workspace.git import GitError

_PACK = f"{STATE}/snapshot.pack"
_FAILED = "The workspace could not be recorded"
_NO_SNAPSHOT = "The sandbox returned something that is not a snapshot."


class Snapshot(NamedTuple):
    """A snapshot from the sandbox. It is untrusted until `recording.receive` has verified it."""

    state: State
    pack: IO[bytes]


@contextmanager
def take_snapshot(
    sandbox: Sandbox, base: str, *, known: str = "", message: str = "", date: int = 0
) -> Iterator[Snapshot | None]:
    """Yields None if the workspace still has the `known` digest.

    The message and the date are for the commits that hold the changes in submodules.
    """
    request = {"base": base, "known": known, "message": message, "date": f"@{date} +0000"}
    finished = run_guest(sandbox, "snapshot", request | {"limit": MAX_BYTES, "piece": PIECE_BYTES})
    require(finished, _FAILED)
    line, _, piece = finished.head.partition(b"\n")
    try:
        reply = json.loads(line)
        state, size = State.model_validate(reply["state"]), int(reply["size"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise GitError(_NO_SNAPSHOT) from None
    if known and state.digest == known:
        yield None
        return
    # The limit leaves out the copies of a submodule's files that its diff is made from.
    if size > 4 * MAX_BYTES:
        raise GitError(_NO_SNAPSHOT)
    with tempfile.TemporaryFile() as pack:
        pack.write(piece)
        for number in range(1, -(-size // PIECE_BYTES)):
            pack.write(_read_piece(sandbox, number, is_last=(number + 1) * PIECE_BYTES >= size))
        pack.seek(0)
        yield Snapshot(state, pack)


def has_background_processes(sandbox: Sandbox) -> bool:
    """Says whether anything but the guest runs. The kernel looks at all processes in one go."""
    argv = ["/bin/sh", "-c", "! kill -s 0 -- -1"]
    return not sandbox.run(Command(argv, TIMEOUT_SECONDS, cwd="/", exempt=True, system=True)).ok


def has_linked_worktrees(sandbox: Sandbox) -> bool:
    argv = ["/bin/sh", "-c", "test -d .git/worktrees"]
    return sandbox.run(Command(argv, TIMEOUT_SECONDS, exempt=True, system=True)).ok


def _read_piece(sandbox: Sandbox, number: int, *, is_last: bool) -> bytes:
    script = f"/bin/dd if={_PACK} bs={PIECE_BYTES} skip={number} count=1 2>/dev/null"
    if is_last:
        script += f" && /bin/rm {_PACK}"
    command = Command(
        ["/bin/sh", "-c", script],
        TIMEOUT_SECONDS,
        cwd="/",
        keep=PIECE_BYTES,
        exempt=True,
        system=True,
    )
    finished = sandbox.run(command)
    require(finished, _FAILED)
    return finished.head
