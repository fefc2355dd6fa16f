"""Lists, searches, reads and writes the files that git does not ignore. It follows no link.

It reads one request as JSON, and prints the reply.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import stat
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

SEARCH_SECONDS = 10


class Refused(Exception):
    pass


def git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", "-c", "core.fsmonitor=", *arguments]
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)


def files_in(folder: Path) -> Iterator[str]:
    packages = ("--exclude=node_modules/", "--exclude=.venv/")
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard", *packages)
    if listed.returncode:
        raise Refused(f"Git cannot list the files: {listed.stderr.decode(errors='replace')[:300]}")
    for name in sorted(set(os.fsdecode(listed.stdout).split("\0")[:-1])):
        path = folder / name
        if path.is_symlink() or path.is_file():
            yield str(path)
        elif (path / ".git").exists():
            yield from files_in(path)


def checked(name: str) -> Path:
    path = Path(name)
    for folder in list(path.parents)[:-1]:
        if folder.is_symlink():
            raise Refused(f"{folder} is a symbolic link. Use the path that it leads to.")
        if folder.exists() and not folder.is_dir():
            raise Refused(f"{folder} is a file, so nothing can be inside it.")
    repository = next((each for each in path.parents if (each / ".git").exists()), Path())
    if not git(repository, "check-ignore", "-q", f"./{path.relative_to(repository)}").returncode:
        raise Refused(f"Git ignores {name}, so it is no part of the task. Use the terminal for it.")
    return path


def read(path: Path, limit: int) -> tuple[str, int, bytes]:
    """Returns what is at the path, its size, and its content if that is within the limit."""
    if not os.path.lexists(path):
        return "missing", 0, b""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return "link", status.st_size, os.fsencode(os.readlink(path))
    if stat.S_ISDIR(status.st_mode):
        return "folder", 0, b""
    if not stat.S_ISREG(status.st_mode):
        raise Refused(f"{path} is not an ordinary file.")
    with path.open("rb") as file:
        data = file.read(limit + 1)
    return ("file", len(data), data) if len(data) <= limit else ("file", status.st_size, b"")


def search(query: str, limit: int) -> dict[str, Any]:
    hits: list[tuple[str, int, str]] = []
    room, end = 2 * limit, time.monotonic() + SEARCH_SECONDS
    for name in files_in(Path()):
        if room < 0 or time.monotonic() > end:
            return {"hits": hits, "cut": True}
        with suppress(OSError, Refused):
            kind, _, data = read(Path(name), limit)
            text = data.decode(errors="replace")
            if kind != "file" or "\0" in text or query not in text.lower():
                continue
            for number, line in enumerate(text.split("\n"), 1):
                if query in line.lower() and room >= 0:
                    hits.append((name, number, line))
                    room -= len(json.dumps(hits[-1]))
    return {"hits": hits, "cut": room < 0}


def write(path: Path, data: bytes | None, expected: list[Any], limit: int) -> bool:
    """Replaces or deletes the file, unless it is no longer as `expected`."""

    def is_as_expected() -> bool:
        kind, size, now = read(path, limit)
        return [kind, size, hashlib.sha256(now).hexdigest()] == expected

    if data is None:
        if is_unchanged := is_as_expected():
            path.unlink()
        return is_unchanged
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".treadle-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        draft.chmod(stat.S_IMODE(path.lstat().st_mode) if path.exists() else 0o644)
        # As late as possible, since the agent's commands take no lock.
        if is_unchanged := is_as_expected():
            draft.replace(path)
        return is_unchanged
    finally:
        draft.unlink(missing_ok=True)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    action, limit = request["action"], request["limit"]
    if action == "list":
        return {"paths": list(files_in(Path()))}
    if action == "search":
        return search(request["query"].lower(), limit)
    path = checked(request["path"])
    if action == "read":
        kind, size, content = read(path, limit)
        return {"kind": kind, "size": size, "data": base64.b64encode(content).decode()}
    data = None if request["data"] is None else base64.b64decode(request["data"])
    return {"written": write(path, data, request["expected"], limit)}


if __name__ == "__main__":
    try:
        reply = answer(json.load(sys.stdin))
    except Refused as error:
        reply = {"refused": str(error)}
    except OSError as error:
        reply = {"refused": f"The sandbox refuses that: {error.strerror}."}
    json.dump(reply, sys.stdout)
