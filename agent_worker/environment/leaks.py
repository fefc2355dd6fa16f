"""Keeps secrets out of diffs."""

import base64
import re
import zlib

from agent_worker.errors import TreadleError
from agent_worker.masking import Masker
from agent_worker.workspace.checkpoint import MAX_BYTES
from agent_worker.workspace.diff import split_patch


def refuse_secrets(patch: bytes, masker: Masker) -> None:
    sections = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
    for section, file in zip(sections, split_patch(patch), strict=True):
        added = _binary_content(section) if file.binary else _added_lines(file.body)
        if name := masker.secret_in(added + file.path.encode()):
            raise TreadleError(
                f"{file.path} holds the secret {name}, so the changes are refused. They are still "
                "in the workspace: ask the agent to take it out."
            )


def _added_lines(body: bytes) -> bytes:
    return b"\n".join(re.findall(rb"(?m)^\+.*", body))


def _binary_content(section: bytes) -> bytes:
    """The new content, or a delta that holds its new bytes: deflated, in lines of base 85."""
    block = section.partition(b"GIT binary patch\n")[2].partition(b"\n\n")[0]
    # A line's first letter is its length: A to Z, then a to z.
    sizes = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
    lines = block.split(b"\n")[1:]
    deflated = b"".join(base64.b85decode(line[1:])[: sizes.index(line[0]) + 1] for line in lines)
    return zlib.decompressobj().decompress(deflated, 2 * MAX_BYTES)
