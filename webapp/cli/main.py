"""The commands and their flags. Django is loaded only once one runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from webapp.cli.home import load_django, open_home, refusals

app = typer.Typer(
    help="Treadle, a self-hosted coding agent service.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

TaskId = Annotated[str, typer.Argument(metavar="ID", help="A task's id, or how it begins.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, even on a terminal.")]
PatchFile = Annotated[
    Path | None,
    typer.Option("--patch", metavar="FILE", help="Write the task's whole diff, for `git apply`."),
]


@app.command()
def up(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    workers: Annotated[bool, typer.Option(help="Also run tasks in this process.")] = True,
) -> None:
    """Migrate, then serve the pages and run tasks."""
    with refusals():
        open_home()
        from webapp.cli.server import serve

        serve(host, port, workers=workers)


@app.command()
def run(
    prompt: Annotated[
        str, typer.Argument(help="What to do. Put -- before one that begins with a dash.")
    ],
    repo: Annotated[
        str | None, typer.Option(metavar="URL_OR_PATH", help="Attached if it is new.")
    ] = None,
    branch: Annotated[str, typer.Option(help="By default, the remote's default.")] = "",
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Follow up on a task.")] = None,
    mode: Annotated[
        Literal["workspace-write", "read-only", "plan"] | None,
        typer.Option(help="What the agent may do. A new task: workspace-write."),
    ] = None,
    approvals: Annotated[
        Literal["never", "on-request", "untrusted"] | None,
        typer.Option(help="When it asks. A new task: never."),
    ] = None,
    cwd: Annotated[str | None, typer.Option(help="Its folder in the repository.")] = None,
    zdr: Annotated[
        bool, typer.Option("--zdr", help="Zero data retention. It cannot be turned off.")
    ] = False,
    patch: PatchFile = None,
    as_json: AsJson = False,
) -> None:
    """Run a task, or a follow-up, and print the answer. Ctrl-C stops it."""
    if (repo is None) == (thread is None) or (thread is not None and branch):
        raise typer.BadParameter("Give --repo (and --branch) for a new task, or --thread alone.")
    with refusals(as_json):
        owner = open_home()
        from webapp.cli import tasks

        tasks.check_writable(patch)
        given = {"mode": mode, "policy": approvals, "folder": cwd}
        rules = {name: value for name, value in given.items() if value is not None}
        if repo is not None:
            task = tasks.start(owner, repo, branch, prompt, rules, zdr=zdr)
        else:
            task = tasks.follow_up(owner, thread or "", prompt, rules, zdr=zdr)
        tasks.see_through(owner, task, patch, as_json, started_here=True)


@app.command()
def wait(task_id: TaskId, patch: PatchFile = None, as_json: AsJson = False) -> None:
    """Follow a task until its turn ends, and print the answer."""
    with refusals(as_json):
        owner = open_home()
        from webapp.cli import tasks

        tasks.check_writable(patch)
        tasks.see_through(owner, tasks.find(owner, task_id), patch, as_json, started_here=False)


@app.command()
def approve(
    task_id: TaskId,
    always: Annotated[bool, typer.Option("--always", help="For the rest of the task.")] = False,
    patch: PatchFile = None,
    as_json: AsJson = False,
) -> None:
    """Allow what a task is waiting for, and follow it."""
    _decide(task_id, "thread" if always else "once", "", patch, as_json)


@app.command()
def deny(
    task_id: TaskId,
    message: Annotated[str, typer.Argument(help="What to do instead.")] = "",
    patch: PatchFile = None,
    as_json: AsJson = False,
) -> None:
    """Refuse what a task is waiting for, and follow it."""
    _decide(task_id, "denied", message, patch, as_json)


def _decide(
    task_id: str,
    decision: Literal["once", "thread", "denied"],
    message: str,
    patch: Path | None,
    as_json: bool,
) -> None:
    with refusals(as_json):
        owner = open_home()
        from webapp.cli import tasks

        tasks.check_writable(patch)
        task = tasks.decide(owner, task_id, decision, message)
        tasks.see_through(owner, task, patch, as_json, started_here=True)


@app.command("list")
def list_tasks(
    as_json: AsJson = False,
    archived: Annotated[bool, typer.Option("--archived", help="The archived ones.")] = False,
) -> None:
    """List the tasks, the most recently active first."""
    with refusals():
        owner = open_home()
        from webapp.cli import tasks

        tasks.print_list(owner, as_json, archived=archived)


@app.command()
def cancel(task_id: TaskId) -> None:
    """Stop a task's turn. Its work so far is kept."""
    with refusals():
        owner = open_home()
        from webapp.cli import tasks

        tasks.cancel(owner, task_id)


@app.command()
def archive(task_id: TaskId, yes: Yes = False) -> None:
    """Close a task, and take it off the list. Some retention policies then erase it."""
    with refusals():
        owner = open_home()
        from webapp.cli import retention, tasks

        retention.archive(owner, tasks.find(owner, task_id), ask=not yes)


@app.command()
def unarchive(task_id: TaskId) -> None:
    """Put an archived task back on the list."""
    with refusals():
        owner = open_home()
        from webapp.cli import retention, tasks

        retention.unarchive(owner, tasks.find(owner, task_id))


@app.command()
def erase(task_id: TaskId, yes: Yes = False) -> None:
    """Erase a task's messages, files, workspaces and key for good, and print its receipt."""
    with refusals():
        owner = open_home()
        from webapp.cli import retention, tasks

        retention.erase(owner, tasks.find(owner, task_id), ask=not yes)


@app.command()
def doctor() -> None:
    """Check the install, and name the remedy for each fault."""
    with refusals():
        load_django()
        from webapp.cli.doctor import examine

        raise typer.Exit(0 if examine() else 1)
