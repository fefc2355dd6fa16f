"""What a person sees of a workspace's files, on the page, in the API and on the command line."""

from typing import Literal

from agent_worker.errors import TreadleError
from agent_worker.lib.schema import Schema

MAX_FILE_BYTES = 1024**2
READ_ONLY = "The task may not write to its files. To edit them, change its mode first."


class FileChanged(TreadleError):
    """The file is no longer as it was when the person opened it."""


class FolderEntry(Schema):
    name: str
    path: str
    is_folder: bool


class Folder(Schema):
    path: str
    entries: list[FolderEntry]
    """Folders come first. Files that git ignores are left out."""
    more: int
    """How many further entries it has."""


class FileView(Schema):
    path: str
    kind: Literal["text", "binary", "not_utf8", "too_large", "link", "not_here"]
    size: int
    text: str | None = None
    """With secrets masked, `\\n` for every line ending, and no byte order mark."""
    note: str = ""
    """Why there is no text."""
    version: str
    """Pass it to save or delete the file. It changes whenever the text does."""


class LineMatch(Schema):
    path: str
    line: int
    text: str


class Matches(Schema):
    paths: list[str]
    """The files whose path holds the text."""
    lines: list[LineMatch]
    complete: bool
    """False if there may be more."""
