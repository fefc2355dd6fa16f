"""The work tree inside a sandbox, reached only through commands that run there."""

from importlib.resources import files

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

TIMEOUT_SECONDS = 600
_SCRIPT = files(__package__).joinpath("checkout.sh").read_text("utf-8")


def check_out(
    sandbox: Sandbox,
    mirror: Mirror,
    branch: str,
    base: str,
    checkpoint: Checkpoint | None,
    stop: Stop,
) -> None:
    """Fill an empty workspace; `base` is empty if the repository is. Changes come uncommitted."""
    refs = "".join(f"{value} {name}\n" for name, value in mirror.checkout_refs().items())
    tree = checkpoint.tree if checkpoint else base
    stdin = f"{refs}\n".encode() + (checkpoint.pack if checkpoint else b"")
    arguments = ["create", tree, base, branch, mirror.shallow()]
    finished = sandbox.run(_command(arguments, stdin), stop)
    stop.check()
    _require(finished, "The repository could not be checked out")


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


def missing_parts(sandbox: Sandbox) -> list[str]:
    """What the checkout lacks that a clone could have."""
    checks = {
        "[ -s .gitmodules ]": "Submodules are not fetched, nor are changes in them recorded.",
        "grep -qs filter=lfs .gitattributes": "LFS files are not fetched: they are only pointers.",
    }
    return [
        text for test, text in checks.items() if sandbox.run(Command(["sh", "-c", test], 10)).ok
    ]


def _command(arguments: list[str], stdin: bytes = b"") -> Command:
    argv = ["bash", "-c", _SCRIPT, "checkout", WORKSPACE, STATE, MIRROR_OBJECTS, *arguments]
    return Command(argv, TIMEOUT_SECONDS, cwd="/", stdin=stdin, keep=MAX_BYTES)


def _require(finished: Finished, failure: str) -> None:
    if not finished.ok:
        printed = finished.head[-500:].decode(errors="replace").strip()
        raise GitError(f"{failure}: {printed or finished.ended.replace('_', ' ')}")
