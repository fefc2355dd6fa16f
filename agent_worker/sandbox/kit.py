"""Sends a container its read-only files under KIT. The engine can be on another host."""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import IO

from agent_worker.sandbox.attachment import CHUNK, Attachment
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.engine import ENGINE_TIMEOUT_SECONDS
from agent_worker.sandbox.guest_sandbox import guest_programs
from agent_worker.sandbox.images import PYTHON
from agent_worker.sandbox.protocol import CACHE, CERTIFICATES, MIRROR_OBJECTS, SandboxError

KIT = "/opt/treadle"
_LONGEST_REPLY = 64 * 1024**2


def send_kit(attachment: Attachment, spec: Spec, folders: Sequence[str], owner: int) -> None:
    """Sends the files that have changed. This is the host's side of guest/init_volumes.py."""
    texts = guest_programs(PYTHON) | {CERTIFICATES: spec.certificates}
    contents: dict[str, bytes | Path] = {_name(path): text.encode() for path, text in texts.items()}
    contents |= _objects(spec.objects) if spec.objects else {}
    for inside, folder in spec.references.items():
        contents |= _files(folder, inside)
    files = {name: _size_and_date(content) for name, content in contents.items()}
    order = {"kit": KIT, "files": files, "folders": folders, "owner": owner}
    order["empty"] = [CACHE, f"{MIRROR_OBJECTS}/pack"]
    connection = attachment.socket
    connection.settimeout(ENGINE_TIMEOUT_SECONDS)
    with connection.makefile("rb") as replies:
        connection.sendall(json.dumps(order).encode() + b"\n")
        for name in _lacking(replies, contents):
            content, left = contents[name], files[name][0]
            with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                while left and (data := file.read(min(left, CHUNK))):
                    connection.sendall(data)
                    left -= len(data)
            if left:
                raise FileNotFoundError(f"{name} was replaced")
        if replies.readline(100) != b"ready\n":
            raise SandboxError(f"The workspace could not be made ready: {attachment.last_error}")


def _name(path: str) -> str:
    return path.removeprefix(f"{KIT}/")


def _files(folder: Path, inside: str) -> dict[str, Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {f"{_name(inside)}/{path.relative_to(folder)}": path for path in paths}


def _objects(folder: Path) -> dict[str, Path]:
    """Lists a mirror's objects, without those that git is still writing."""
    return {name: p for name, p in _files(folder, MIRROR_OBJECTS).items() if "tmp_" not in name}


def _size_and_date(content: bytes | Path) -> tuple[int, int]:
    if isinstance(content, bytes):
        return len(content), zlib.crc32(content) >> 1  # A date that changes when the text does.
    status = content.stat()
    return status.st_size, int(status.st_mtime)


def _lacking(replies: IO[bytes], contents: Mapping[str, object]) -> list[str]:
    try:
        return [name for name in json.loads(replies.readline(_LONGEST_REPLY)) if name in contents]
    except (ValueError, TypeError):
        return []  # The guest failed, so its confirmation will be missing too.
