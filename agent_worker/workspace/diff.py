"""Reads a patch that git wrote, for people to look at."""

import codecs
import re
from dataclasses import dataclass
from typing import Literal

from unidiff.patch import Hunk, PatchSet


@dataclass(frozen=True)
class FileDiff:
    path: str
    old_path: str
    change: Literal["added", "deleted", "renamed", "modified"]
    new_mode: str
    binary: bool
    body: bytes
    blob: str = ""
    """Names the new content, which tells one binary file from another."""

    @property
    def added(self) -> int:
        return self.body.count(b"\n+")

    @property
    def removed(self) -> int:
        return self.body.count(b"\n-")

    def hunks(self) -> list[Hunk]:
        if not self.body:
            return []
        # Split here, since form feeds and lone carriage returns do not end a line for git.
        lines = re.findall(r".*\n", "--- a\n+++ b\n" + self.body.decode(errors="replace"))
        return list(PatchSet(lines)[0])


def split_patch(patch: bytes) -> list[FileDiff]:
    # No line of a file's content can match: each begins with a space, a plus or a minus.
    return [_read_file(section) for section in re.split(rb"(?m)^diff --git ", patch)[1:]]


def _read_file(section: bytes) -> FileDiff:
    header, *rest = re.split(rb"(?m)^(?=@@ |GIT binary patch$)", section, maxsplit=1)
    body = b"".join(rest)
    names, _, details = header.partition(b"\n")
    pattern = rb"(?m)^(rename from|rename to|new file mode|deleted file mode|new mode|index) (.*)$"
    facts = dict(re.findall(pattern, details))
    # Unless the file was renamed, the line is "a/NAME b/NAME", and so splits in the middle.
    path = old_path = _unquote(names[len(names) // 2 + 1 :])[2:]
    change: Literal["added", "deleted", "renamed", "modified"] = "modified"
    if b"rename to" in facts:
        change = "renamed"
        path, old_path = _unquote(facts[b"rename to"]), _unquote(facts[b"rename from"])
    elif b"new file mode" in facts:
        change = "added"
    elif b"deleted file mode" in facts:
        change = "deleted"
    binary = body.startswith(b"GIT binary patch")
    new_mode = facts.get(b"new mode", b"").decode()
    blob = facts.get(b"index", b"").decode().partition("..")[2].partition(" ")[0]
    return FileDiff(path, old_path, change, new_mode, binary, b"" if binary else body, blob)


def _unquote(name: bytes) -> str:
    if name.startswith(b'"') and name.endswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return name.decode(errors="replace")
