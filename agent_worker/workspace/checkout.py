"""The work tree inside a sandbox, reached only through commands that run there."""

import os
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import IO

from agent_worker.sandbox.protocol import (
    MIRROR_OBJECTS,
    STATE,
    WORKSPACE,
    Command,
    Finished,
    Sandbox,
)
from agent_worker.stop import Stop
from agent_worker.workspace.checkpoint import MAX_BYTES, Checkpoint
from agent_worker.workspace.git import GitError
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.parts import Parts

TIMEOUT_SECONDS = 600
# A command's input is held in memory on both sides.
SEND_BYTES = 16 * 1024**2
_SCRIPT = files(__package__).joinpath("checkout.sh").read_text("utf-8")
_LFS_FILTER = files(__package__).joinpath("lfs_filter.py").read_text("utf-8")


def check_out(
    sandbox: Sandbox,
    mirror: Mirror,
    branch: str,
    base: str,
    checkpoint: Checkpoint | None,
    stop: Stop,
    parts: Parts | None = None,
) -> None:
    """Fill an empty workspace; `base` is empty if the repository is. Changes come uncommitted."""
    refs = "".join(f"{value} {name}\n" for name, value in mirror.checkout_refs().items())
    tree = checkpoint.tree if checkpoint else base
    stdin = f"{refs}\n".encode() + (checkpoint.pack if checkpoint else b"")
    if parts:
        _send(sandbox, _files_of(parts), stop)
    _fill(sandbox, ["create", tree, base, branch, mirror.shallow()], stdin, stop)
    if parts:
        _add_submodules(sandbox, parts, stop)


def move_head(sandbox: Sandbox, commit: str, pack: bytes, stop: Stop) -> None:
    """Put the workspace on a commit whose files it already has."""
    _fill(sandbox, ["move_head", commit], pack, stop)


def snapshot(sandbox: Sandbox, base: str) -> Checkpoint:
    """Everything that differs from the base and is not ignored. Not yet to be trusted."""
    finished = sandbox.run(_command(["snapshot", base]))
    _require(finished, "The workspace could not be recorded")
    if finished.tail:
        raise GitError(
            f"The changes are larger than {MAX_BYTES // 1024**2} MB. They are still in the "
            "workspace: ask the agent to delete generated files or add them to .gitignore."
        )
    return Checkpoint.load(finished.head)


def changed_submodules(sandbox: Sandbox, base: str) -> list[str]:
    """Those that hold work which no snapshot records."""
    finished = sandbox.run(_command(["changed_submodules", base]))
    _require(finished, "The submodules could not be looked at")
    return os.fsdecode(finished.head).split("\0")[:-1]


def _add_submodules(sandbox: Sandbox, parts: Parts, stop: Stop) -> None:
    for number, each in enumerate(list(parts.submodules)):
        path, commit, name, *_ = each.submodule
        arguments = [f"./{each.parent}", path, name, each.url, commit, each.mirror.shallow()]
        try:
            _fill(sandbox, ["add_submodule", _pack_path(number), *arguments], b"", stop)
        except GitError as error:
            parts.give_up(each, str(error))


def _pack_path(number: int) -> str:
    return f"{STATE}/submodules/{number}.pack"


def _files_of(parts: Parts) -> Iterator[tuple[str, IO[bytes]]]:
    for pointer in parts.objects:
        with (parts.store.folder / pointer.place).open("rb") as file:
            yield f".git/lfs/objects/{pointer.place}", file
    for number, each in enumerate(parts.submodules):
        with each.mirror.pack(each.submodule.commit, []) as pack:
            yield _pack_path(number), pack


def _send(sandbox: Sandbox, contents: Iterable[tuple[str, IO[bytes]]], stop: Stop) -> None:
    batch = bytearray()
    for path, file in contents:
        while piece := file.read(SEND_BYTES):
            batch += f"{len(piece)} {path}\n".encode() + piece
            if len(batch) >= SEND_BYTES:
                _fill(sandbox, ["receive"], bytes(batch), stop)
                batch.clear()
    if batch:
        _fill(sandbox, ["receive"], bytes(batch), stop)


def _fill(sandbox: Sandbox, arguments: list[str], stdin: bytes, stop: Stop) -> None:
    finished = sandbox.run(_command(arguments, stdin), stop)
    stop.check()
    _require(finished, "The repository could not be checked out")


def _command(arguments: list[str], stdin: bytes = b"") -> Command:
    argv = ["bash", "-c", _SCRIPT, "checkout", WORKSPACE, STATE, MIRROR_OBJECTS, *arguments]
    env = {"LFS_FILTER": _LFS_FILTER}
    return Command(argv, TIMEOUT_SECONDS, cwd="/", stdin=stdin, keep=MAX_BYTES, env=env)


def _require(finished: Finished, failure: str) -> None:
    if not finished.ok:
        printed = finished.head[-500:].decode(errors="replace").strip()
        raise GitError(f"{failure}: {printed or finished.ended.replace('_', ' ')}")
