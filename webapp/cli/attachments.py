"""Names and saves the files that the agent has handed over."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from agent_worker.errors import TreadleError
from webapp.api.schemas import Task
from webapp.cli import attempts
from webapp.cli.backend import Backend
from webapp.cli.terminal import put, tell


def tell_attachments(task: Task) -> None:
    for each in task.attachments:
        if each.problem:
            tell(f"{each.name} is not attached: {each.problem}.", "yellow")
    if names := ", ".join(each.name for each in task.attachments if each.id):
        tell(f"Attached: {names}. Save with: treadle attachments {task.short_id}", "dim")


def save_all(backend: Backend, task: Task, folder: Path | None) -> None:
    """Saves the attachments of all messages, and Treadle's screenshots. Prints each file's path."""
    task = backend.reload(task)
    attempts.require_pick(task)
    folder = folder or Path(f"treadle-{task.short_id}")
    saved = [_save(folder, name, data) for name, data in _files(backend, task)]
    if not saved:
        tell("The task has no attachments or screenshots.")


def _files(backend: Backend, task: Task) -> Iterator[tuple[str, bytes]]:
    for each in backend.attachments(task):
        yield each.name, backend.attachment(task, each.id)
    for name, image in task.checks.screenshots.files() if task.checks.screenshots else ():
        yield name, backend.image(task, image)


def _save(folder: Path, name: str, data: bytes) -> Path:
    """Writes a file under its name or a numbered one, and never over another file.

    The model chose the name, so it can be neither a path nor a hidden file.
    """
    first = folder / (Path(name).name.lstrip(".") or "attachment")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        paths = (first.with_stem(f"{first.stem}-{n}") if n > 1 else first for n in count(1))
        path = next(p for p in paths if not p.exists() or (p.is_file() and p.read_bytes() == data))
        path.write_bytes(data)
    except OSError as error:
        raise TreadleError(f"{name} cannot be saved in {folder}: {error.strerror}.") from None
    put(str(path))
    return path
