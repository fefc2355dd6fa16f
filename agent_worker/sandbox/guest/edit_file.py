"""The program behind `edit_file` and `write_file`. Takes a call's arguments as JSON on stdin."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from agent_worker.sandbox.guest.apply_patch import Changes, File
from agent_worker.sandbox.guest.chunks import (
    BOM,
    Chunk,
    PatchError,
    check_encoding,
    find,
    nearest,
    split_lines,
    update,
    usual_newline,
)

AMBIGUOUS = (
    "old_string is in the file more than once. Include the lines around the place that you mean, "
    "or set replace_all to change every one."
)
KEPT_STYLE = "An edit keeps a file's line endings and byte order mark. To change those, use shell."
CONTROL = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def replace(content: bytes, old: str, new: str, everywhere: bool = False) -> bytes:
    """Replaces text. What is around it keeps its bytes, and new lines end as the file's do."""
    old, new = (text.lstrip(BOM).replace("\r\n", "\n") for text in (old, new))
    if not old:
        raise PatchError(KEPT_STYLE)
    check_encoding(content, [*old.split("\n"), *new.split("\n")])
    if b"\r" in content and b"\n" not in content:
        return replace(content.replace(b"\r", b"\n"), old, new, everywhere).replace(b"\n", b"\r")
    text = content.decode("utf-8", "surrogateescape")
    pattern = re.compile(r"\r?\n".join(map(re.escape, old.split("\n"))))
    first = pattern.search(text)
    if first is None:
        return replace_lines(content, old, new)
    if not everywhere and pattern.search(text, first.start() + 1 + first[0].startswith("\r\n")):
        raise PatchError(AMBIGUOUS)
    newline = usual_newline(text)

    def replacement(match: re.Match[str]) -> str:
        # In Shift-JIS and GBK, the second byte of a character can be an ASCII letter.
        if re.match("[\udc80-\udcff][@-~]", text[max(match.start() - 1, 0) : match.start() + 1]):
            raise PatchError("old_string may begin inside a character. Give the whole line.")
        return with_endings(new.split("\n"), match[0], newline)

    return pattern.sub(replacement, text).encode("utf-8", "surrogateescape")


def with_endings(lines: list[str], old: str, newline: str) -> str:
    """Joins lines. One that `old` has ends as it does there, since a file can mix endings."""
    known: dict[str, list[str]] = {}
    for line, ending in reversed(re.findall(r"(?m)^(.*?)(\r?\n)", old)):
        known.setdefault(line, []).append(ending)
    *whole, last = lines
    ended = (line + (known[line].pop() if known.get(line) else newline) for line in whole)
    return "".join(ended) + last


def replace_lines(content: bytes, old: str, new: str) -> bytes:
    """Replaces whole lines that differ from `old` only in spaces or quotes, as a patch would."""
    lines = split_lines(content.decode("utf-8", "surrogateescape").lstrip(BOM))
    removed, added = ([line.rstrip("\n") for line in split_lines(text)] for text in (old, new))
    index = find(lines, removed, 0) if old.strip() else None
    if index is None:
        raise PatchError(
            "old_string is not in the file. Call read_file, and copy old_string from its result. "
            + (nearest(lines, removed) if old.strip() else "")
        )
    if find([*lines[:index], "\0", *lines[index + 1 :]], removed, 0) is not None:
        raise PatchError("old_string is not in the file exactly, and several places are like it.")
    return update(content, [as_chunk(removed, added)])


def as_chunk(old: list[str], new: list[str]) -> Chunk:
    """Marks the lines that both have as kept, so that the file's own quotes and spaces stay."""
    import difflib  # Debian's python3-minimal lacks it, and exact edits should work there.

    chunk = Chunk()
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for action, start, end, new_start, new_end in matcher.get_opcodes():
        if action == "equal":
            chunk.lines += [f" {line}" for line in old[start:end]]
        else:
            chunk.lines += [f"-{line}" for line in old[start:end]]
            chunk.lines += [f"+{line}" for line in new[new_start:new_end]]
    return chunk


def rewrite(content: bytes, new: str) -> bytes:
    """Returns new text for a whole file, which keeps its byte order mark and how its lines end."""
    if b"\r" in content and b"\n" not in content:
        new = re.sub(r"\r\n?", "\n", new)
        return rewrite(content.replace(b"\r", b"\n"), new).replace(b"\n", b"\r")
    lines = re.split(r"\r?\n", re.sub(r"\r?\n\Z", "", new.lstrip(BOM)))
    check_encoding(content, lines)
    text = content.decode("utf-8", "surrogateescape")
    if set(CONTROL.findall(text)) - set(new):
        raise PatchError(
            "This file has control characters, which read_file does not show as they are, so they "
            "would be lost. Change it with edit_file, or delete it first."
        )
    if new and text.endswith("\n"):
        lines.append("")
    bom = BOM if text.startswith(BOM) else ""
    return (bom + with_endings(lines, text[len(bom) :], usual_newline(text))).encode()


def edited(old: File | None, call: dict[str, Any]) -> File:
    if "content" in call:
        if old is None or not old.content:
            return File(call["content"].encode(), old.mode if old else None)
        if not call["overwrite"]:
            raise PatchError(
                "This file exists already. Read it with read_file and change it with edit_file. "
                "To discard all that is in it, set overwrite."
            )
        return File(rewrite(old.content, call["content"]), old.mode)
    if old is None:
        raise PatchError("There is no such file. To create one, use write_file.")
    content = replace(old.content, call["old_string"], call["new_string"], call["replace_all"])
    return File(content, old.mode)


def apply(call: dict[str, Any]) -> str:
    changes = Changes()
    try:
        path = Path(call["path"]).resolve()
        old = changes.get(path)
        new = edited(old, call)
        if new == old and new.content:
            raise PatchError(f"It has this text already. {KEPT_STYLE}")
        changes.put(path, new)
    except (PatchError, OSError, ValueError, RuntimeError) as error:
        raise PatchError(f"{call['path']}: {error}") from None
    changes.commit()
    return f"{'Changed' if old else 'Created'} {call['path']}."


def main() -> int:
    try:
        code, text = 0, apply(json.loads(sys.stdin.buffer.read()))
    except PatchError as error:
        code, text = 1, f"No file was changed. {error}"
    sys.stdout.buffer.write(os.fsencode(text + "\n"))
    return code


if __name__ == "__main__":
    sys.exit(main())
