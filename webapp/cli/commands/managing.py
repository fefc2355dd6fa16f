"""The commands that use a task's changes, and that manage tasks and their environment."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from webapp.cli.commands.options import TASKS, AsJson, TaskId, Yes, find_task
from webapp.cli.terminal import report_errors

app = typer.Typer()


@app.command(rich_help_panel=TASKS)
def apply(task_id: TaskId) -> None:
    """Bring a task's changes into this checkout, merged with yours."""
    from webapp.cli import changes

    with report_errors():
        changes.apply(*find_task(task_id))


@app.command(rich_help_panel=TASKS)
def attachments(
    task_id: TaskId,
    to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default, treadle-ID in this folder.")
    ] = None,
) -> None:
    """Save the pictures and files that the agent handed over, and Treadle's screenshots."""
    from webapp.cli.attachments import save_all

    with report_errors():
        save_all(*find_task(task_id), to)


@app.command(rich_help_panel=TASKS)
def shell(task_id: TaskId) -> None:
    """Open a terminal in a task's sandbox. Exits with the shell's code."""
    from webapp.cli.shell import open_shell

    with report_errors():
        code = open_shell(*find_task(task_id))
    raise typer.Exit(code)


@app.command(rich_help_panel=TASKS)
def check(task_id: TaskId, as_json: AsJson = False) -> None:
    """Run the repository's checks on a task's changes again. Exits 3 if they fail."""
    from webapp.cli import results

    with report_errors(as_json):
        results.run_checks_and_report(*find_task(task_id), as_json)


@app.command(rich_help_panel=TASKS)
def pr(
    task_id: TaskId,
    approve: Annotated[
        str, typer.Option(metavar="HASH", help="Approve changes to protected paths, as told.")
    ] = "",
) -> None:
    """Check and push a task's changes, and print its pull request's address."""
    from webapp.cli import changes

    with report_errors():
        changes.open_pull_request(*find_task(task_id), approve)


@app.command("list", rich_help_panel=TASKS)
def list_tasks(
    as_json: AsJson = False,
    archived: Annotated[bool, typer.Option("--archived", help="The archived ones.")] = False,
) -> None:
    """List the tasks, the most recently active first."""
    from webapp.cli import tasks
    from webapp.cli.backend import connect

    with report_errors():
        tasks.print_list(connect(), as_json, archived=archived)


@app.command(rich_help_panel=TASKS)
def cancel(task_id: TaskId) -> None:
    """Stop a task's turn. Its work so far is kept."""
    from webapp.cli import tasks

    with report_errors():
        tasks.cancel(*find_task(task_id))


@app.command(rich_help_panel=TASKS)
def sandbox(
    task_id: TaskId,
    wanted: Annotated[
        bool | None,
        typer.Option(
            "--open/--end",
            help="Open one from the task's latest files, or save the files and end it.",
            show_default=False,
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show, open or end the sandbox that a task keeps between its turns."""
    from webapp.cli import sandboxes

    with report_errors(as_json):
        backend, task = find_task(task_id)
        change = sandboxes.open_and_wait if wanted else sandboxes.end_and_wait
        sandboxes.show(backend.sandbox(task) if wanted is None else change(backend, task), as_json)


@app.command(rich_help_panel=TASKS)
def archive(task_id: TaskId, yes: Yes = False) -> None:
    """Close a task, and take it off the list. Some retention policies then erase it."""
    from webapp.cli import retention

    with report_errors():
        retention.archive(*find_task(task_id), ask=not yes)


@app.command(rich_help_panel=TASKS)
def unarchive(task_id: TaskId) -> None:
    """Put an archived task back on the list."""
    from webapp.cli import retention

    with report_errors():
        retention.unarchive(*find_task(task_id))


@app.command(rich_help_panel=TASKS)
def erase(task_id: TaskId, yes: Yes = False) -> None:
    """Erase a task's messages, files, workspaces and key for good, and print its receipt."""
    from webapp.cli import retention

    with report_errors():
        retention.erase(*find_task(task_id), ask=not yes)


@app.command(rich_help_panel=TASKS)
def environment(
    action: Annotated[
        Literal["show", "on", "off", "retry", "keep", "allow"], typer.Argument()
    ] = "show",
    host: Annotated[str, typer.Argument(help="For allow: a host that the repair wanted.")] = "",
    repo: Annotated[
        str | None, typer.Option(metavar="URL_OR_PATH", help="By default, this checkout.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show or steer how a repository is set up automatically. For admins."""
    from webapp.api.bodies import SetupOrder
    from webapp.cli.backend import connect
    from webapp.cli.environment import run as show

    if bool(host) != (action == "allow"):
        raise typer.BadParameter("Name a host after allow, and after nothing else.")
    with report_errors(as_json):
        order = None if action == "show" else SetupOrder(action=action, host=host)
        show(connect(), repo, order, as_json)
