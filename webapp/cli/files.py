"""Prints a task's files, and edits them in the person's own editor."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath

from agent_worker.errors import TreadleError
from agent_worker.files.schemas import FileView
from webapp.api.bodies import FileChange
from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.tasks import valid
from webapp.cli.terminal import put, tell


def print_folder(backend: Backend, task: Task, path: str) -> None:
    folder = backend.files(task).folder(path)
    for entry in folder.entries:
        put(entry.path + ("/" if entry.is_folder else ""))
    if folder.more:
        tell(f"And {folder.more} more.", "yellow")


def print_matches(backend: Backend, task: Task, query: str) -> None:
    found = backend.files(task).search(query)
    for path in found.paths:
        put(path)
    for match in found.lines:
        put(f"{match.path}:{match.line}: {match.text}")
    if not (found.paths or found.lines):
        tell("No path or line holds that text.")
    if not found.complete:
        tell("There may be more. Search for a longer text.", "yellow")


def print_file(backend: Backend, task: Task, path: str) -> None:
    text = _text_of(backend.files(task).read(path))
    if sys.stdout.isatty():
        put(text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(text.encode())


def delete_file(backend: Backend, task: Task, path: str) -> None:
    files = backend.files(task)
    files.require_editable()
    file = files.read(path)
    files.delete(file.path, file.version)
    tell(f"Deleted {file.path}.")


def edit_file(backend: Backend, task: Task, path: str, *, is_new: bool) -> None:
    """Opens the file in the person's editor. If it cannot be saved, their copy stays on disk."""
    files = backend.files(task)
    files.require_editable()
    file = None if is_new else files.read(path)
    before = _text_of(file) if file else ""
    draft = Path(tempfile.mkdtemp(prefix="edit-"), PurePosixPath(path).name.strip(".") or "file")
    draft.write_bytes(before.encode())
    try:
        _run_editor(draft)
        if (text := draft.read_bytes().decode()) == before:
            tell("Nothing was changed.")
        else:
            given = {"path": path, "text": text, "version": file and file.version}
            tell(f"Saved {files.save(valid(FileChange, given)).path}.")
    except (TreadleError, OSError, UnicodeError, KeyboardInterrupt) as error:
        raise TreadleError(f"{error} Your text is in {draft}".strip()) from None
    shutil.rmtree(draft.parent)


def _text_of(file: FileView) -> str:
    if file.text is None:
        raise TreadleError(f"{file.path}: {file.note}")
    return file.text


def _run_editor(draft: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Through the shell, as git does, since the variable may hold options.
    if subprocess.run(["sh", "-c", f"{editor} {shlex.quote(str(draft))}"]).returncode:
        raise TreadleError(f"The editor ({editor}) failed, so nothing was saved.")
