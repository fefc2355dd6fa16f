"""Saves or deletes a file for a person, unless someone has changed it since they opened it."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from agent_worker.errors import TreadleError
from agent_worker.files.readers import Content, SandboxFiles
from agent_worker.files.reading import view_of
from agent_worker.files.schemas import MAX_FILE_BYTES, FileChanged, FileView
from agent_worker.files.text import EditableText
from agent_worker.lib.masking import Masker

Recording = Callable[[], AbstractContextManager[object]]
"""Wraps the write, to record it as the person's. It records nothing after `FileChanged`."""


def check_text(text: str) -> None:
    if re.search("[\0\ud800-\udfff]", text):
        raise TreadleError("The text holds a NUL or half a surrogate pair.")
    _check_size(text.encode())


def save_file(
    files: SandboxFiles,
    masker: Masker,
    path: str,
    text: str,
    version: str | None,
    recording: Recording = nullcontext,
) -> FileView:
    """Writes the text. Without a `version`, the file must be new."""
    before = files.read(path)
    now = None if before.kind == "missing" else view_of(path, before, masker)
    if now and now.text == re.sub(r"\r\n?", "\n", text):  # Such as a repeat whose answer was lost.
        with recording():
            return now
    if (now and now.version) != version:
        raise _changed(path, now, version)
    if now and now.text is None:
        raise TreadleError(now.note)
    if now is None and (masker.mask(path) != path or not path.isprintable() or "\\" in path):
        raise TreadleError("Choose a plain name for the file, with / between its folders.")
    data = EditableText(before.data.decode(), masker).restore(text).encode()
    _check_size(data)
    with recording():
        if not files.write(path, data, before):
            raise _changed(path, now, version)
    return view_of(path, Content("file", len(data), data), masker)


def delete_file(
    files: SandboxFiles, masker: Masker, path: str, version: str, recording: Recording = nullcontext
) -> None:
    before = files.read(path)
    if before.kind == "missing":
        with recording():
            return
    now = view_of(path, before, masker)
    if now.version != version:
        raise _changed(path, now, version)
    with recording():
        if not files.write(path, None, before):
            raise _changed(path, now, version)


def _check_size(data: bytes) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise TreadleError(f"A file can be edited here up to {MAX_FILE_BYTES // 1024**2} MB.")


def _changed(path: str, now: FileView | None, version: str | None) -> FileChanged:
    if version is None:
        return FileChanged(f"{path} exists already, so nothing was written.")
    what = "changed" if now else "deleted"
    return FileChanged(f"{path} has been {what} since you opened it, so it was left as it is.")
