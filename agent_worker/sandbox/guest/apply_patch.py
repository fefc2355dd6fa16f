"""The `apply_patch` command. Takes a patch as its argument or on standard input."""

from __future__ import annotations

import os
import re
import stat
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Callable, NamedTuple

from agent_worker.sandbox.guest.chunks import BOM, Chunk, PatchError, update

HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File:\s*(.+)")
MOVE = "*** Move to:"


class Section(NamedTuple):
    action: str
    path: str
    lines: list[str]


class File(NamedTuple):
    content: bytes
    mode: int | None = None
    is_link: bool = False


def unwrap(patch: str) -> list[str]:
    lines = re.split(r"\r?\n", patch.strip().lstrip(BOM))
    if re.fullmatch(r"(apply_?patch\s*)?<<\s*['\"]?EOF['\"]?\s*", lines[0]) and lines[-1] == "EOF":
        lines = lines[1:-1]
    if not lines or lines[0].strip() != "*** Begin Patch":
        raise PatchError("The first line must be '*** Begin Patch'.")
    if lines[-1].strip() != "*** End Patch":
        raise PatchError("The last line must be '*** End Patch'.")
    return lines[1:-1]


def parse(patch: str) -> list[Section]:
    sections: list[Section] = []
    for line in unwrap(patch):
        # Inside an update, a leading space marks a kept line, whatever follows it.
        in_update = sections and sections[-1].action == "Update"
        if header := HEADER.fullmatch(line.rstrip() if in_update else line.strip()):
            sections.append(Section(header[1], header[2], []))
        elif sections:
            sections[-1].lines.append(line)
        elif line.strip():
            raise PatchError(f"Expected '*** Add File:', 'Update' or 'Delete', found {line!r}.")
    if not sections:
        raise PatchError("The patch names no file.")
    for section in sections:
        while section.lines and not section.lines[-1]:
            section.lines.pop()
    return sections


def parse_chunks(lines: list[str]) -> list[Chunk]:
    chunks: list[Chunk] = []
    for line in lines:
        if re.match(r"@@ -\d+(,\d+)? \+\d+", line):
            raise PatchError(f"Line numbers are not understood: write '@@' in place of {line!r}.")
        if line.startswith("@@"):
            chunks.append(Chunk(line[3:] if line.startswith("@@ ") else line[2:]))
        elif line.strip() == "*** End of File" and chunks:
            chunks[-1].at_end = True
        elif line[:1] not in " +-":
            raise PatchError(f"Each line must start with ' ', '-', '+' or '@@', unlike {line!r}.")
        elif chunks or line:
            chunks = chunks or [Chunk()]
            chunks[-1].lines.append(line or " ")
    if not all(chunk.lines for chunk in chunks):
        raise PatchError("An '@@' line has no lines after it. Use one '@@' line for each chunk.")
    return chunks


def read(path: Path) -> File | None:
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(mode):
        return File(os.readlink(os.fsencode(path)), is_link=True)
    if not stat.S_ISREG(mode):
        raise PatchError("This is a folder or a special file.")
    return File(path.read_bytes(), stat.S_IMODE(mode))


def write(path: Path, file: File | None) -> None:
    if file is None or file.is_link or path.is_symlink():
        path.unlink(missing_ok=True)
    if file is not None and file.is_link:
        path.symlink_to(os.fsdecode(file.content))
    elif file is not None:
        # Cut last, so that on a full disk the old content still has its space to go back to.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as opened:
            opened.write(file.content)
            opened.truncate()
        if file.mode is not None:
            path.chmod(file.mode)


class Changes:
    """Every file's new state, worked out before any is written."""

    def __init__(self) -> None:
        self.before: dict[Path, File | None] = {}
        self.after: dict[Path, File | None] = {}

    def get(self, path: Path) -> File | None:
        if path not in self.before:
            in_deleted_file = any(self.after.get(above, True) is None for above in path.parents)
            self.before[path] = None if in_deleted_file else read(path)
        return self.after.get(path, self.before[path])

    def put(self, path: Path, file: File | None) -> None:
        self.get(path)
        self.after[path] = file

    def plan(self, section: Section) -> str:
        """Plans one section's change, and returns its line of the report."""
        path, lines = entry(section.path), section.lines
        if section.action == "Add":
            if stray := [line for line in lines if line[:1] not in "+"]:
                raise PatchError(f"Each line must start with '+', unlike {stray[0]!r}.")
            text = "".join(line[1:] + "\n" for line in lines)
            if self.get(path) is not None:
                raise PatchError(
                    "This file exists already. Update it, or put '*** Delete File:' for it first."
                )
            self.put(path, File(text.encode("utf-8", "surrogateescape")))
            return f"A {section.path}"
        moves = bool(lines) and lines[0].startswith(MOVE)
        old = self.get(path if section.action == "Delete" or moves else path.resolve())
        if old is None:
            raise PatchError("There is no such file.")
        if section.action == "Delete":
            self.put(path, None)
            return f"D {section.path}"
        if moves:
            name = lines[0][len(MOVE) :].strip()
            self.move(path, name, old, parse_chunks(lines[1:]))
            return f"M {name}"
        if not lines:
            raise PatchError("The update has no chunk.")
        chunks = parse_chunks(lines)
        self.put(path.resolve(), File(update(old.content, chunks), old.mode))
        adrift = any(c.anchor and all(line[0] == "+" for line in c.lines) for c in chunks)
        note = " (a chunk with no kept line went to the end of the file, not to its '@@' line)"
        return f"M {section.path}{note if adrift else ''}"

    def move(self, path: Path, name: str, file: File, chunks: list[Chunk]) -> None:
        if chunks and file.is_link:
            raise PatchError("This is a symbolic link. Move it and update its target separately.")
        self.put(path, None)
        if self.get(entry(name)) is not None:
            raise PatchError(f"{name} exists already. To replace it, delete it first.")
        if chunks:
            file = file._replace(content=update(file.content, chunks))
        self.put(entry(name), file)

    def commit(self) -> None:
        undo: list[Callable[[], None]] = []
        try:
            for path, file in self.after.items():
                for folder in reversed(path.parents):
                    if file is not None and not folder.exists():
                        folder.mkdir()
                        undo.append(folder.rmdir)
                undo.append(partial(write, path, self.before[path]))
                write(path, file)
        except OSError as error:
            for step in reversed(undo):
                with suppress(OSError):
                    step()
            raise PatchError(f"{error.filename or 'Writing'}: {error.strerror}.") from None


def entry(name: str) -> Path:
    """Returns a file's canonical path, without following a link that is the file itself."""
    return Path(name).parent.resolve() / Path(name).name


def apply(patch: str) -> list[str]:
    changes, report = Changes(), []
    for section in parse(patch):
        try:
            report.append(changes.plan(section))
        except (PatchError, OSError, ValueError, RuntimeError) as error:
            raise PatchError(f"{section.path}: {error}") from None
    changes.commit()
    return report


def main() -> int:
    patch = sys.argv[1] if sys.argv[1:] else os.fsdecode(sys.stdin.buffer.read())
    try:
        code, text = 0, "\n".join(["Applied:", *apply(patch)])
    except PatchError as error:
        code, text = 1, f"No file was changed. {error}"
    sys.stdout.buffer.write(os.fsencode(text + "\n"))
    return code


if __name__ == "__main__":
    sys.exit(main())
