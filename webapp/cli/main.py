"""The commands and their flags. Each imports what it needs when it runs, so --help is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from webapp.cli import eval_command, operations
from webapp.cli.terminal import put, report_errors

if TYPE_CHECKING:
    from webapp.api.schemas import Task
    from webapp.cli.backend import Backend

app = typer.Typer(
    help="Treadle, a self-hosted coding agent service.\n\n"
    "With TREADLE_URL and TREADLE_TOKEN, the commands about tasks are clients of that server. "
    "Without them they work on the data in TREADLE_HOME.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
TASKS = "Tasks"


def _complete_id(incomplete: str) -> list[tuple[str, str]]:
    from webapp.cli.backend import connect

    try:
        found = connect(apply_policy=False).tasks(archived=False, prefix=incomplete.lower())
    except Exception:  # An error would land in the line that is being typed.
        return []
    # Not the title: some shells would evaluate what others wrote.
    return [(str(task.id)[: max(8, len(incomplete))], task.outcome) for task in found]


TaskId = Annotated[
    str,
    typer.Argument(
        metavar="ID", help="A task's id, or how it begins.", autocompletion=_complete_id
    ),
]
ForRepository = Annotated[
    bool,
    typer.Option("--for-repository", help="Allow the hosts in all of its tasks. For admins."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, even on a terminal.")]
PatchFile = Annotated[
    Path | None,
    typer.Option("--patch", metavar="FILE", help="Write the task's whole diff, for `git apply`."),
]


def _find(task_id: str) -> tuple["Backend", "Task"]:
    from webapp.cli.backend import connect
    from webapp.cli.tasks import find

    backend = connect()
    return backend, find(backend, task_id)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        put(f"treadle {version('treadle')}")
        raise typer.Exit


@app.callback()
def treadle(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@app.command()
def up(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    workers: Annotated[bool, typer.Option(help="Also run tasks in this process.")] = True,
) -> None:
    """Migrate, then serve the pages and run tasks."""
    from webapp.cli.home import open_home

    with report_errors():
        open_home()
        from webapp.cli.server import serve

        serve(host, port, workers=workers)


@app.command()
def doctor() -> None:
    """Check the install, and name the remedy for each fault."""
    from webapp.cli.home import load_django

    with report_errors():
        load_django()
        from webapp.cli.doctor import examine

        raise typer.Exit(0 if examine() else 1)


@app.command(rich_help_panel=TASKS)
def run(
    prompt: Annotated[
        str | None,
        typer.Argument(
            metavar="[PROMPT]",
            help="What to do, or an issue's address. Read from stdin if it is - or left out. "
            "Put -- before one that begins with a dash.",
        ),
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(
            metavar="URL_OR_PATH", help="Attached if it is new. By default, this checkout."
        ),
    ] = None,
    branch: Annotated[str, typer.Option(help="By default, the remote's default.")] = "",
    thread: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Follow up on a task.", autocompletion=_complete_id),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="One of the team's models. Repeat it to race several."),
    ] = None,
    attempts: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=4, help="Make N attempts, then pick one. Exits 4."),
    ] = None,
    effort: Annotated[
        Literal["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"] | None,
        typer.Option(case_sensitive=False, help="How hard the model reasons in this task."),
    ] = None,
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
    from webapp.cli import results, tasks
    from webapp.cli.backend import connect
    from webapp.cli.prompt import read_prompt

    if thread is not None and (repo is not None or branch):
        raise typer.BadParameter("--repo and --branch are for a new task, so not with --thread.")
    models = model or []
    if len(models) > 4:
        raise typer.BadParameter("A task can have up to 4 attempts, so name at most 4 models.")
    is_race = len(models) > 1 or (attempts or 1) > 1
    if is_race and thread is not None:
        raise typer.BadParameter("Several attempts are for a new task, so not with --thread.")
    if is_race and patch:
        raise typer.BadParameter("With several attempts, give --patch to `treadle pick`.")
    with report_errors(as_json):
        results.check_writable(patch)
        rules = {"mode": mode, "policy": approvals, "folder": cwd, "effort": effort}
        given = {"prompt": read_prompt(prompt), "rules": rules, "zdr": zdr}
        if is_race:
            given |= {"models": models, "attempts": attempts}
        elif models:
            given["model"] = models[0]
        backend = connect()
        if thread is None:
            task = tasks.start(backend, repo, branch=branch, **given)
        else:
            task = tasks.follow_up(backend, tasks.find(backend, thread), **given)
        results.wait_and_report(backend, task, patch, as_json, started_here=True)


@app.command(rich_help_panel=TASKS)
def review(
    url: Annotated[
        str, typer.Argument(metavar="[URL]", help="A pull request. By default, this branch.")
    ] = "",
    base: Annotated[
        str, typer.Option(metavar="BRANCH", help="What this branch is to be merged into.")
    ] = "",
    focus: Annotated[str, typer.Option(metavar="TEXT", help="What to look at most.")] = "",
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the team's models.")
    ] = None,
    zdr: Annotated[
        bool, typer.Option("--zdr", help="Zero data retention. It cannot be turned off.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Review a pull request, or this checkout's commits. Exits 5 if a finding blocks a merge."""
    from webapp.api.bodies import NewReview
    from webapp.cli import results, reviews, tasks
    from webapp.cli.backend import connect

    if url and base:
        raise typer.BadParameter("--base is for a checkout. A pull request has its own.")
    with report_errors(as_json):
        body = tasks.valid(NewReview, {"url": url, "request": focus, "model": model, "zdr": zdr})
        body.branch = None if url else reviews.current_branch(base)
        backend = connect()
        body.repository = None if url else backend.repository(None)
        results.wait_and_report(backend, backend.review(body), None, as_json, started_here=True)


@app.command(rich_help_panel=TASKS)
def wait(task_id: TaskId, patch: PatchFile = None, as_json: AsJson = False) -> None:
    """Follow a task until its turn ends, and print the answer."""
    from webapp.cli import results

    with report_errors(as_json):
        results.check_writable(patch)
        results.wait_and_report(*_find(task_id), patch, as_json, started_here=False)


@app.command(rich_help_panel=TASKS)
def compare(
    task_id: TaskId,
    again: Annotated[
        bool, typer.Option("--again", help="Run the comparison again, and wait for it.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show how a task's attempts rank, and why."""
    from webapp.cli import comparison

    with report_errors(as_json):
        comparison.report(*_find(task_id), again=again, as_json=as_json)


@app.command(rich_help_panel=TASKS)
def pick(
    task_id: TaskId,
    number: Annotated[
        int | None, typer.Argument(metavar="[N]", min=1, max=4, help="The attempt's number.")
    ] = None,
    patch: PatchFile = None,
    as_json: AsJson = False,
) -> None:
    """Pick one of a task's attempts for good, stop the others, and print its answer."""
    from webapp.cli import attempts, results

    with report_errors(as_json):
        results.check_writable(patch)
        backend, task = _find(task_id)
        task = attempts.pick(backend, task, number)
        results.wait_and_report(backend, task, patch, as_json, started_here=False)


@app.command(rich_help_panel=TASKS)
def approve(
    task_id: TaskId,
    always: Annotated[bool, typer.Option("--always", help="For the rest of the task.")] = False,
    for_repository: ForRepository = False,
    patch: PatchFile = None,
    as_json: AsJson = False,
) -> None:
    """Allow what a task is waiting for, or continue a paused one, and follow it."""
    if always and for_repository:
        raise typer.BadParameter("Choose either --always or --for-repository.")
    decision: Literal["once", "thread"] = "thread" if always else "once"
    _decide(task_id, "repository" if for_repository else decision, "", patch, as_json)


@app.command(rich_help_panel=TASKS)
def allow(
    task_id: TaskId,
    host: Annotated[str, typer.Argument(help="Such as example.com or *.example.com.")],
    for_repository: ForRepository = False,
    patch: PatchFile = None,
    as_json: AsJson = False,
) -> None:
    """Let a task reach a host that was blocked, and follow it."""
    from webapp.cli import results, tasks

    with report_errors(as_json):
        results.check_writable(patch)
        backend, task = _find(task_id)
        was_under_way = task.under_way
        task = tasks.allow_host(backend, task, host, for_repository=for_repository)
        results.wait_and_report(backend, task, patch, as_json, started_here=not was_under_way)


@app.command(rich_help_panel=TASKS)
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
    decision: Literal["once", "thread", "repository", "denied"],
    message: str,
    patch: Path | None,
    as_json: bool,
) -> None:
    from webapp.cli import results, tasks

    with report_errors(as_json):
        results.check_writable(patch)
        backend, task = _find(task_id)
        task = tasks.decide(backend, task, decision, message)
        results.wait_and_report(backend, task, patch, as_json, started_here=True)


@app.command(rich_help_panel=TASKS)
def apply(task_id: TaskId) -> None:
    """Bring a task's changes into this checkout, merged with yours."""
    from webapp.cli import changes

    with report_errors():
        changes.apply(*_find(task_id))


@app.command(rich_help_panel=TASKS)
def check(task_id: TaskId, as_json: AsJson = False) -> None:
    """Run the repository's checks on a task's changes again. Exits 3 if they fail."""
    from webapp.cli import results

    with report_errors(as_json):
        results.run_checks_and_report(*_find(task_id), as_json)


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
        changes.open_pull_request(*_find(task_id), approve)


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
        tasks.cancel(*_find(task_id))


@app.command(rich_help_panel=TASKS)
def archive(task_id: TaskId, yes: Yes = False) -> None:
    """Close a task, and take it off the list. Some retention policies then erase it."""
    from webapp.cli import retention

    with report_errors():
        retention.archive(*_find(task_id), ask=not yes)


@app.command(rich_help_panel=TASKS)
def unarchive(task_id: TaskId) -> None:
    """Put an archived task back on the list."""
    from webapp.cli import retention

    with report_errors():
        retention.unarchive(*_find(task_id))


@app.command(rich_help_panel=TASKS)
def erase(task_id: TaskId, yes: Yes = False) -> None:
    """Erase a task's messages, files, workspaces and key for good, and print its receipt."""
    from webapp.cli import retention

    with report_errors():
        retention.erase(*_find(task_id), ask=not yes)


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


app.add_typer(eval_command.app)
app.add_typer(operations.app)
