"""Creates and updates the work tree in a sandbox, only through commands that run there."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from typing import IO

from agent_worker.errors import DiskFull
from agent_worker.lib.stop import Stop
from agent_worker.lib.text import end_of
from agent_worker.sandbox.bytecode import LOADER, call_input
from agent_worker.sandbox.protocol import (
    MIRROR_OBJECTS,
    STATE,
    WORKSPACE,
    Command,
    Finished,
    Sandbox,
)
from agent_worker.workspace import guest
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.git import GitError
from agent_worker.workspace.guest.repo import NO_SPACE
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.parts import Parts
from agent_worker.workspace.recording import write_pack

TIMEOUT_SECONDS = 600
# A command's input and output are held in memory on both sides.
PIECE_BYTES = 2 * 1024**2
_FAILED = "The repository could not be checked out"
_INCOMING = f"{STATE}/incoming.pack"
_SCRIPT = files(__package__).joinpath("checkout.sh").read_text("utf-8")
_ENV = {"LFS_FILTER": files(guest).joinpath("lfs_filter.py").read_text("utf-8")}
_GUEST_SOURCES = {
    name: files(guest).joinpath(f"{name}.py").read_text("utf-8")
    for name in ("repo", "files", "history", "snapshot", "restore", "replace")
}
_SHARED_MODULES = ("repo", "files", "history")  # In the order in which they import each other.


def check_out(
    sandbox: Sandbox,
    mirror: Mirror,
    branch: str,
    base: str,
    checkpoint: Checkpoint | None,
    stop: Stop,
    parts: Parts | None = None,
) -> None:
    """Fills an empty workspace. `base` is empty if the repository is."""
    refs = "".join(f"{value} {name}\n" for name, value in mirror.checkout_refs().items())
    if parts:
        _send(sandbox, _files_of(parts), stop)
    if checkpoint:
        with checkpoint.opened(mirror) as repository, tempfile.TemporaryFile() as pack:
            write_pack(repository, checkpoint.state, base, pack)
            pack.seek(0)
            _send(sandbox, [(_INCOMING, pack)], stop)
    tree = checkpoint.state.tree if checkpoint else base
    _fill(sandbox, ["create", tree, base, branch, mirror.shallow()], refs.encode(), stop)
    if parts:
        _add_submodules(sandbox, parts, stop)
    if checkpoint:
        finished = run_guest(sandbox, "restore", {"saved": checkpoint.state.model_dump()}, stop)
        stop.check()
        require(finished, "The workspace could not be rebuilt")


def move_head(
    sandbox: Sandbox, commit: str, pack: IO[bytes], saved: Checkpoint | None, stop: Stop
) -> None:
    """Moves HEAD, in submodules too, to commits whose files the workspace already has."""
    _send(sandbox, [(_INCOMING, pack)], stop)
    inner = saved.state.changed_submodules() if saved else []
    pins = [part for each in inner for part in (each.path, each.commit)]
    _fill(sandbox, ["move_head", commit, *pins], b"", stop)


def run_guest(
    sandbox: Sandbox, module: str, request: Mapping[str, object], stop: Stop | None = None
) -> Finished:
    """Runs the `main` of one of the modules in `guest`."""
    places = {"workspace": WORKSPACE, "state": STATE, "mirror": MIRROR_OBJECTS}
    names = (*_SHARED_MODULES, module)
    sources = {f"{guest.__name__}.{name}": _GUEST_SOURCES[name] for name in names}
    stdin = call_input(sources, {**places, **request})
    argv = ["python3", "-ISc", LOADER]
    command = Command(
        argv, TIMEOUT_SECONDS, "/", stdin, keep=4 * PIECE_BYTES, env=_ENV, exempt=True, system=True
    )
    return sandbox.run(command, stop)


def require(finished: Finished, failure: str) -> None:
    if not finished.ok:
        if NO_SPACE.search(finished.head[-2000:]) or b"[Errno 28]" in finished.head[-500:]:
            raise DiskFull
        printed = end_of(finished.head)
        raise GitError(f"{failure}: {printed or finished.ended.replace('_', ' ')}")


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
        with each.mirror.pack(each.submodule.commit, [], also=each.also) as pack:
            yield _pack_path(number), pack


def _send(sandbox: Sandbox, contents: Iterable[tuple[str, IO[bytes]]], stop: Stop) -> None:
    batch = bytearray()
    for path, file in contents:
        while piece := file.read(PIECE_BYTES):
            batch += f"{len(piece)} {path}\n".encode() + piece
            if len(batch) >= PIECE_BYTES:
                _fill(sandbox, ["receive"], bytes(batch), stop)
                batch.clear()
    if batch:
        _fill(sandbox, ["receive"], bytes(batch), stop)


def _fill(sandbox: Sandbox, arguments: list[str], stdin: bytes, stop: Stop) -> None:
    argv = ["bash", "-c", _SCRIPT, "checkout", WORKSPACE, STATE, MIRROR_OBJECTS, *arguments]
    command = Command(argv, TIMEOUT_SECONDS, "/", stdin, env=_ENV, exempt=True, system=True)
    finished = sandbox.run(command, stop)
    stop.check()
    require(finished, _FAILED)
