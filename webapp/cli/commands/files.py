"""The commands that show and edit a task's files."""

from typing import Annotated

import typer

from webapp.cli.commands.options import TASKS, TaskId, find_task
from webapp.cli.terminal import report_errors

app = typer.Typer()
FilePath = Annotated[str, typer.Argument(metavar="PATH", help="From the repository's root.")]


@app.command(rich_help_panel=TASKS)
def files(
    task_id: TaskId,
    folder: Annotated[str, typer.Argument(metavar="[FOLDER]", help="By default, the root.")] = "",
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Find text in all paths and lines.")
    ] = None,
) -> None:
    """List or search a task's files."""
    from webapp.cli.files import print_folder, print_matches

    if folder and search is not None:
        raise typer.BadParameter("--search looks in all files, so name no folder.")
    with report_errors():
        if search is None:
            print_folder(*find_task(task_id), folder)
        else:
            print_matches(*find_task(task_id), search)


@app.command(rich_help_panel=TASKS)
def cat(task_id: TaskId, path: FilePath) -> None:
    """Print one of a task's files."""
    from webapp.cli.files import print_file

    with report_errors():
        print_file(*find_task(task_id), path)


@app.command(rich_help_panel=TASKS)
def edit(
    task_id: TaskId,
    path: FilePath,
    new: Annotated[bool, typer.Option("--new", help="Create the file.")] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the file.")] = False,
) -> None:
    """Change one of a task's files in $EDITOR."""
    from webapp.cli.files import delete_file, edit_file

    if new and delete:
        raise typer.BadParameter("Choose either --new or --delete.")
    with report_errors():
        if delete:
            delete_file(*find_task(task_id), path)
        else:
            edit_file(*find_task(task_id), path, is_new=new)
