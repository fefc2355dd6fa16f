"""Reads a workspace's files, from its sandbox or from its checkpoint. Nothing here is masked."""

import base64
import hashlib
import json
import os
import re
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import Base64Bytes, BaseModel

from agent_worker.errors import TreadleError
from agent_worker.files import guest
from agent_worker.files.schemas import MAX_FILE_BYTES
from agent_worker.sandbox.protocol import Command, Sandbox
from agent_worker.workspace.git import GitError, git

MAX_REPLY_BYTES = 16 * 1024**2
TIMEOUT_SECONDS = 30
_PROGRAM = files(guest).joinpath("access.py").read_text("utf-8")

Kind = Literal["file", "link", "folder", "submodule", "missing"]
Hit = tuple[str, int, str]
"""A path, a line's number, and the line."""


class Content(NamedTuple):
    kind: Kind
    size: int = 0
    data: bytes = b""
    """Empty if the file is too large. For a link, where it leads."""


class Reader(Protocol):
    def paths(self) -> list[str]: ...
    def read(self, path: str) -> Content: ...

    def search(self, query: str) -> tuple[list[Hit], bool]:
        """Returns the lines that hold the text in any case, and whether it stopped early."""


class _Reply(BaseModel):
    refused: str = ""
    paths: list[Any] = []
    """Of `str`, which pydantic refuses for a name that is not UTF-8."""
    hits: list[tuple[Any, int, str]] = []
    cut: bool = False
    kind: Kind = "missing"
    size: int = 0
    data: Base64Bytes = b""
    written: bool = False


class SandboxFiles:
    """Works through a program in the sandbox, which has the agent's rights."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def paths(self) -> list[str]:
        return [str(each) for each in self._ask("list").paths]

    def read(self, path: str) -> Content:
        reply = self._ask("read", path=path)
        return Content(reply.kind, reply.size, reply.data[:MAX_FILE_BYTES])

    def search(self, query: str) -> tuple[list[Hit], bool]:
        reply = self._ask("search", query=query)
        return [(str(path), number, line) for path, number, line in reply.hits], reply.cut

    def write(self, path: str, data: bytes | None, before: Content) -> bool:
        """Writes or deletes the file, and returns True, if it is still as it was `before`."""
        expected = [before.kind, before.size, hashlib.sha256(before.data).hexdigest()]
        encoded = None if data is None else base64.b64encode(data).decode()
        return self._ask("write", path=path, data=encoded, expected=expected).written

    def _ask(self, action: str, **request: object) -> _Reply:
        stdin = json.dumps({"action": action, "limit": MAX_FILE_BYTES, **request}).encode()
        argv = ["python3", "-ISc", _PROGRAM]
        command = Command(argv, TIMEOUT_SECONDS, stdin=stdin, keep=MAX_REPLY_BYTES, system=True)
        finished = self._sandbox.run(command)
        if finished.tail:
            raise TreadleError("The repository has too many files to show. Use the terminal.")
        try:
            reply = _Reply.model_validate(json.loads(finished.head))
        except (ValueError, RecursionError):
            limits = " ".join(finished.limits) or "Try again."
            raise TreadleError(f"The sandbox gave no answer about its files. {limits}") from None
        if reply.refused:
            raise TreadleError(reply.refused[:2000])
        return reply


class TreeFiles:
    """Reads a tree of a repository that no agent can write."""

    def __init__(self, repository: Path, tree: str) -> None:
        self._repository, self._tree = repository, tree

    def paths(self) -> list[str]:
        listed = git(self._repository, "ls-tree", "-r", "-z", "--name-only", self._tree)
        return os.fsdecode(listed).split("\0")[:-1]

    def read(self, path: str) -> Content:
        ask = ("--literal-pathspecs", "ls-tree", "-l", "-z", self._tree, "--", path)
        if not (entry := git(self._repository, *ask)):
            return Content("missing")
        mode, kind, oid, size = entry.partition(b"\t")[0].decode().split()
        if kind != "blob":
            return Content("folder" if kind == "tree" else "submodule")
        if int(size) > MAX_FILE_BYTES:
            return Content("file", int(size))
        data = git(self._repository, "cat-file", "blob", oid)
        return Content("link" if mode == "120000" else "file", len(data), data)

    def search(self, query: str) -> tuple[list[Hit], bool]:
        output, cut = BytesIO(), False
        ask = ("grep", "-z", "-n", "-I", "-i", "-F", "-e", query, self._tree, "--")
        limits: dict[str, Any] = {"limit": 2 * MAX_FILE_BYTES, "timeout": TIMEOUT_SECONDS}
        try:
            git(self._repository, *ask, env={"LC_ALL": "C.UTF-8"}, ok_code=1, into=output, **limits)
        except GitError:
            cut = True
        whole_lines = output.getvalue().rpartition(b"\n")[0] + b"\n"
        found = re.findall(rb"(?m)^\w+:([^\0]+)\0(\d+)\0(.*)\n", whole_lines)
        return [
            (os.fsdecode(p), int(n), line.decode(errors="replace")) for p, n, line in found
        ], cut
