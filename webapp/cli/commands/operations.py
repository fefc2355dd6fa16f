"""The operator's commands. They work on the data directory, never through the API."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from agent_worker.errors import DiskFull, TreadleError
from webapp.cli.terminal import put, report_errors, tell

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The ZIP file to make.")],
    with_key: Annotated[
        bool, typer.Option("--with-key", help="Put the secret key in: the file then opens all.")
    ] = False,
) -> None:
    """Write the database and the storage to one file. Tasks can run meanwhile."""
    with _on_home():
        from webapp.operations.backup import back_up

        if not os.access(folder := file.absolute().parent, os.W_OK):
            raise TreadleError(f"{folder} is not a folder that Treadle can write to. Name another.")
        made = back_up(file, with_key=with_key)
    put(f"Wrote {file}. Tasks: {made.tasks}. Left out for zero data retention: {made.left_out}.")
    if not with_key:
        tell("Restoring it takes the secret key, which is not in it. Keep a copy elsewhere.")
    if made.lost_files:
        tell(f"Storage has lost these checkpoints' files: {', '.join(made.lost_files)}", "red")
        raise typer.Exit(1)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="What `treadle backup` made.")],
    key_file: Annotated[
        Path | None, typer.Option(help="Holds the secret key, if the data directory has another.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Lose what the data directory holds.")
    ] = False,
) -> None:
    """Put a backup into the data directory. Treadle must be stopped."""
    with _on_home():
        from webapp.operations.restore import restore as restore_from

        _hold_home("treadle restore")
        done = restore_from(file, replace=replace, key_file=key_file)
    put(
        f"Restored the backup of {done.manifest.made_at:%Y-%m-%d %H:%M} UTC. "
        f"Tasks: {done.tasks}. Erased since, or with zero data retention: {done.erased}."
    )


@app.command()
def rotate_key() -> None:
    """Seal everything under a new secret key. Treadle must be stopped."""
    with _on_home():
        from webapp.cli.home import open_home
        from webapp.operations import keys, stopped

        _hold_home("treadle rotate-key")
        open_home()
        stopped.remove_engine_workspaces()
        path = keys.rotate()
    put(f"The new key is in {path}. Older backups still need the old one.")
    if keys.in_environment():
        put("Put it into TREADLE_SECRET_KEY on every host, and then delete that file.")


@contextmanager
def _on_home() -> Iterator[None]:
    from webapp.cli.home import check_database, load_django

    with report_errors():
        load_django()
        check_database()
        try:
            yield
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise DiskFull(error.filename or "the files that this command writes") from None
            where = f"{error.filename}: " if error.filename else ""
            raise TreadleError(f"{where}{error.strerror or error}.") from None


def _hold_home(command: str) -> None:
    from webapp.cli.home import WorkerLock
    from webapp.operations.stopped import require_alone

    lock = WorkerLock()
    if not lock.acquire(f"{command}, process {os.getpid()}"):
        raise TreadleError(f"The data directory is in use ({lock.holder()}). Stop Treadle first.")
    require_alone()
