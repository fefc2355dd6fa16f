"""Finds where a patch's chunks belong in a file's text, and applies them in the file's style."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from contextlib import suppress
from typing import Callable

BOM = "\ufeff"
DECLARED_ENCODING = re.compile(rb"""(?:.*\n)?\s*(?:#|<\?xml).*?coding[:=][ "']*([\w.-]+)""")
MAX_SHOWN_LINES = 40
_TO_ASCII = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "),
}
# Ever looser ways to compare lines. Each is tried on the whole file before the next.
COMPARISONS: list[Callable[[str], str]] = [
    lambda line: line.rstrip("\r\n"),
    str.rstrip,
    str.strip,
    lambda line: line.translate(_TO_ASCII).strip(),
]


class PatchError(Exception):
    pass


class Chunk:
    def __init__(self, anchor: str = "") -> None:
        self.anchor = anchor
        self.lines: list[str] = []
        self.at_end = False


def find(lines: list[str], wanted: list[str], start: int, at_end: bool = False) -> int | None:
    last = len(lines) - len(wanted)
    for compare in COMPARISONS:
        want = [compare(line) for line in wanted]
        for index in range(max(start, last) if at_end else start, last + 1):
            if all(compare(lines[index + n]) == line for n, line in enumerate(want)):
                return index
    return None


def quote(lines: list[str], start: int, end: int) -> str:
    start = max(start, 0)
    shown = [line.rstrip("\r\n") for line in lines[start:end][:MAX_SHOWN_LINES]]
    return "\n".join([f"Lines {start + 1} to {start + len(shown)} of the file are:", *shown])


def nearest(lines: list[str], wanted: list[str]) -> str:
    """Quotes the part of the file that is most like the wanted lines."""
    import difflib  # Debian's python3-minimal lacks it, and patches that match should work there.

    places: dict[str, list[int]] = {}
    for index, line in enumerate(lines):
        places.setdefault(line.strip()[:200], []).append(index)
    keys = [line.strip()[:200] for line in wanted[:MAX_SHOWN_LINES]]
    longest = max(keys, key=len)
    similar = difflib.get_close_matches(longest, places, n=1)
    if similar:
        keys[keys.index(longest)] = similar[0]
    # Each line votes for where the chunk begins. A rare line says more than a common one.
    votes: dict[int, float] = {}
    for offset, key in enumerate(keys):
        for index in places.get(key, []) if key else []:
            votes[index - offset] = votes.get(index - offset, 0) + 1 / len(places[key])
    if not votes:
        return "Nothing in the file is like that."
    best = max(votes, key=votes.__getitem__)
    return "The nearest match follows. " + quote(lines, best - 2, best + len(wanted) + 2)


def locate(lines: list[str], chunk: Chunk, start: int) -> int | None:
    """Finds where the chunk's old lines begin. Returns None if it has only new ones."""
    if chunk.anchor.strip():
        anchor = find(lines, [chunk.anchor], start)
        if anchor is None:
            raise PatchError(
                f"The line after '@@' was not found: {chunk.anchor!r}.\n"
                + nearest(lines, [chunk.anchor])
            )
        # Models often repeat the anchor as the chunk's first line.
        repeated = chunk.lines[0][0] != "+" and chunk.lines[0][1:].strip() == chunk.anchor.strip()
        start = anchor if repeated else anchor + 1
    old = [line[1:] for line in chunk.lines if line[0] != "+"]
    if not old:
        return None
    index = find(lines, old, start, chunk.at_end)
    if index is None and chunk.lines[-1] == " " and len(chunk.lines) > 1:
        chunk.lines.pop()  # A blank line that only set two chunks apart.
        return locate(lines, chunk, max(start - 1, 0) if chunk.anchor.strip() else start)
    if index is None:
        raise PatchError(
            "These lines were not found, or not after the chunk before them:\n"
            + "\n".join([*old, "", nearest(lines, old)])
        )
    return index


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def indent_step(lines: list[str]) -> str:
    """Returns what the file most often adds to go one level deeper."""
    indents = ["", *(indent_of(line) for line in lines if line.strip())]
    steps = Counter(b[len(a) :] for a, b in zip(indents, indents[1:]) if len(b) > len(a))
    return max(steps, key=steps.__getitem__, default="")


def real_indent(indent: str, pairs: set[tuple[str, str]], lines: list[str]) -> str | None:
    """Translates an indentation by `pairs` of the chunk's and the file's. None if unclear."""
    known = {real for written, real in pairs if written == indent}
    if known:
        return known.pop() if len(known) == 1 else None
    # A level that no old line has is certain only if the whole chunk was moved to the left.
    written, real = min(pairs)
    margin = real[: len(real) - len(written)]
    shifted = all(margin + a == b for a, b in pairs) and (len(pairs) > 1 or not written)
    if shifted and not (margin + indent).replace(indent_step(lines), ""):
        return margin + indent
    return None


def follow_indentation(lines: list[str], index: int, chunk: Chunk) -> list[str]:
    """Returns the chunk's lines, with the new ones indented as the file is at `index`."""
    old = [line[1:] for line in chunk.lines if line[0] != "+"]
    matched = zip(old, lines[index : index + len(old)])
    pairs = {(indent_of(written), indent_of(real)) for written, real in matched if real.strip()}
    if all(written == real for written, real in pairs):
        return chunk.lines
    result = []
    for line in chunk.lines:
        if line[0] == "+" and line[1:].strip():
            indent = real_indent(indent_of(line[1:]), pairs, lines)
            if indent is None:
                raise PatchError(
                    f"The chunk's indentation differs from the file's, so that of {line!r} is "
                    "unclear. Copy the file's tabs and spaces. "
                    + quote(lines, index, index + len(old))
                )
            line = "+" + indent + line[1:].lstrip(" \t")
        result.append(line)
    return result


def is_utf8(content: bytes) -> bool:
    """Says whether UTF-8 can be added. A file that is ASCII so far may declare otherwise."""
    declared = DECLARED_ENCODING.match(content[:500])
    if declared and content.isascii():
        with suppress(LookupError):
            return codecs.lookup(declared[1].decode()).name.startswith("utf-8")
    return content.decode("utf-8", "ignore").encode() == content


def check_encoding(content: bytes, lines: list[str]) -> None:
    advice = "Edit it with a script that reads and writes its own encoding."
    if b"\0" in content or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise PatchError(f"This file is UTF-16, UTF-32 or binary, and an edit is UTF-8. {advice}")
    beyond_ascii = [line for line in lines if not line.isascii()]
    if beyond_ascii and not is_utf8(content):
        raise PatchError(
            "This file is not UTF-8 (it may be Latin-1 or Shift-JIS), so an edit to it can hold "
            f"only ASCII, unlike {beyond_ascii[0]!r}. {advice}"
        )


def split_lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def usual_newline(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def update(content: bytes, chunks: list[Chunk]) -> bytes:
    """Applies the chunks. Kept lines keep their bytes, and new ones follow the file's style."""
    check_encoding(content, [line for chunk in chunks for line in chunk.lines])
    if b"\r" in content and b"\n" not in content:
        return update(content.replace(b"\r", b"\n"), chunks).replace(b"\n", b"\r")
    text = content.decode("utf-8", "surrogateescape")
    bom = BOM if text.startswith(BOM) else ""
    lines, newline = split_lines(text[len(bom) :]), usual_newline(text)
    result: list[str] = []
    appended: list[str] = []
    position = 0
    for chunk in chunks:
        index = locate(lines, chunk, position)
        if index is None:
            appended += [line[1:] + newline for line in chunk.lines]
            continue
        result += lines[position:index]
        position = index
        for line in follow_indentation(lines, index, chunk):
            if line[0] != "-":
                result.append(line[1:] + newline if line[0] == "+" else lines[position])
            position += line[0] != "+"
    result += lines[position:] + appended
    result[:-1] = [line if line.endswith("\n") else line + newline for line in result[:-1]]
    if result and lines and not lines[-1].endswith("\n"):
        result[-1] = re.sub(r"\r?\n", "", result[-1])
    return (bom + "".join(result)).encode("utf-8", "surrogateescape")
