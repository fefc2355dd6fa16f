"""Lists, searches and shows files, with secrets masked."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache
from posixpath import normpath

from pydantic import BaseModel

from agent_worker.errors import TreadleError
from agent_worker.files.readers import Content, Hit, Reader
from agent_worker.files.schemas import (
    MAX_FILE_BYTES,
    FileView,
    Folder,
    FolderEntry,
    LineMatch,
    Matches,
)
from agent_worker.files.text import EditableText
from agent_worker.lib.masking import Masker
from agent_worker.workspace.parts import readable

MAX_ENTRIES = 1000
MAX_MATCHES = 200
MAX_PATH_CHARACTERS = 1000
MAX_QUERY_CHARACTERS = 200
_EXCERPT_CHARACTERS = 200
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:"
_IN_SANDBOX = "It can be read once the task's sandbox is open."


def clean_path(typed: str) -> str:
    """Returns a path from the repository's root, which is "" for the root itself."""
    path = normpath(re.sub(r"^/workspace(/|$)", "", typed).lstrip("/"))
    parts = path.lower().split("/")
    if ".." in parts or re.search("[\0\ud800-\udfff]", path) or len(path) > MAX_PATH_CHARACTERS:
        raise TreadleError("That is not a path inside the repository.")
    if ".git" in parts:
        raise TreadleError("Git's own folder cannot be opened here.")
    return "" if path == "." else path


def list_folder(reader: Reader, masker: Masker, path: str) -> Folder:
    prefix = f"{path}/" if path else ""
    inside = (each[len(prefix) :] for each in reader.paths() if each.startswith(prefix))
    found = {(not slash, name) for name, slash, _ in (each.partition("/") for each in inside)}
    if path and not found:
        raise TreadleError(f"There is no folder {path} with files that git tracks or would add.")
    entries = []
    for is_file, name in sorted(found, key=lambda e: (e[0], e[1].lower(), e[1]))[:MAX_ENTRIES]:
        shown = masker.mask(readable(name))
        entries.append(FolderEntry(name=shown, path=prefix + shown, is_folder=not is_file))
    return Folder(path=path, entries=entries, more=len(found) - len(entries))


def clean_query(typed: str) -> str:
    query = typed.strip()
    if not 0 < len(query) <= MAX_QUERY_CHARACTERS or re.search("[\0\r\n\ud800-\udfff]", query):
        raise TreadleError(f"Search for one line of at most {MAX_QUERY_CHARACTERS} characters.")
    return query


def search(reader: Reader, masker: Masker, query: str) -> Matches:
    """Finds text in paths and lines as they are shown, so that no secret can be guessed at."""
    pattern = re.compile(re.escape(query), re.IGNORECASE)

    def is_shown_in(text: str) -> bool:
        return any(pattern.search(real) for shown, real in masker.pieces(text) if shown == real)

    named = (readable(path) for path in reader.paths() if pattern.search(path))
    paths = [masker.mask(path) for path in named if is_shown_in(path)]
    hits, cut = reader.search(query)
    lines = []
    for path, number, line in _outside_long_secrets(reader, masker, hits):
        if is_shown_in(line) and (match := pattern.search(text := masker.mask(line).strip())):
            start = max(0, match.start() - _EXCERPT_CHARACTERS // 4)
            excerpt = ("…" if start else "") + text[start : start + _EXCERPT_CHARACTERS]
            lines.append(LineMatch(path=masker.mask(readable(path)), line=number, text=excerpt))
        if len(lines) > MAX_MATCHES:
            break
    if hits and not lines:  # Or a search that stopped early would confirm a guess.
        cut = False
    complete = not (cut or paths[MAX_MATCHES:] or lines[MAX_MATCHES:])
    return Matches(paths=paths[:MAX_MATCHES], lines=lines[:MAX_MATCHES], complete=complete)


def _outside_long_secrets(reader: Reader, masker: Masker, hits: list[Hit]) -> Iterator[Hit]:
    """Leaves out the lines of multi-line secrets, since a short one is not masked alone."""
    secrets = (value.splitlines() for _, value in masker.known if "\n" in value.strip())
    parts = {line.strip() for lines in secrets for line in lines if re.search(r"\w", line)}

    @cache
    def hidden_in(path: str) -> set[int]:
        text = reader.read(path).data.decode(errors="replace")
        numbers: set[int] = set()
        for start, end, _ in masker.find(text):
            if breaks := text.count("\n", start, end - 1):
                first = text.count("\n", 0, start) + 1
                numbers.update(range(first, first + breaks + 1))
        return numbers

    for path, number, line in hits:
        if not (any(part in line for part in parts) and number in hidden_in(path)):
            yield path, number, line


def read_file(reader: Reader, masker: Masker, path: str) -> FileView:
    content = reader.read(path) if path else Content("folder")
    if content.kind == "missing":
        raise TreadleError(f"There is no file {path}.")
    return view_of(path, content, masker)


QUERIES: dict[str, Callable[[Reader, Masker, str], BaseModel]] = {
    "list": list_folder,
    "search": search,
    "read": read_file,
}


def view_of(path: str, content: Content, masker: Masker) -> FileView:
    if content.kind == "folder":
        raise TreadleError(f"{path or 'That'} is a folder.")
    if found := _why_no_text(content, masker):
        kind, note = found
        version = _digest(b"%d %s" % (content.size, content.data))
        fields = {"kind": kind, "note": note, "version": version}
        return FileView.model_validate({"path": path, "size": content.size, **fields})
    text = EditableText(content.data.decode(), masker).shown
    # Of the text as shown: that says nothing about a secret, and is the same in a checkpoint,
    # where git may have converted the line endings.
    version = _digest(text.encode())
    return FileView(path=path, kind="text", size=content.size, text=text, version=version)


def _why_no_text(content: Content, masker: Masker) -> tuple[str, str] | None:
    data = content.data
    if content.kind == "submodule":
        return "not_here", f"This is a submodule. {_IN_SANDBOX}"
    if content.kind == "link":
        return "link", f"This is a symbolic link to {masker.mask(data.decode(errors='replace'))}."
    if content.size > MAX_FILE_BYTES:
        return "too_large", f"The file is larger than {MAX_FILE_BYTES // 1024**2} MB."
    if data.startswith(_LFS_POINTER):
        return "not_here", f"The file is stored in Git LFS. {_IN_SANDBOX}"
    if b"\0" in data and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "binary", "This is a binary file."
    try:
        data.decode()
    except UnicodeDecodeError:
        return "not_utf8", "The file is not in UTF-8, and editing it here could damage it."
    return None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
