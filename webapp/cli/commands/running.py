"""The commands that start or steer a task, and then follow it."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from agent_worker.lib.tuning import loading_code
from webapp.cli.commands.options import (
    TASKS,
    AsJson,
    ForRepository,
    PatchFile,
    TaskId,
    complete_id,
    find_task,
)
from webapp.cli.terminal import report_errors

app = typer.Typer()


@app.command(rich_help_panel=TASKS)
def run(
    context: typer.Context,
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
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="URL_OR_PATH", help="Another repository to read. It can be repeated."),
    ] = None,
    thread: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Follow up on a task.", autocompletion=complete_id),
    ] = None,
    include_changes: Annotated[
        bool,
        typer.Option(
            "--include-changes", help="Send this checkout's unpushed and uncommitted work."
        ),
    ] = False,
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
    with loading_code():
        from webapp.cli import results, tasks
        from webapp.cli.backend import connect
        from webapp.cli.prompt import read_prompt

    models = model or []
    if len(models) > 4:
        raise typer.BadParameter("A task can have up to 4 attempts, so name at most 4 models.")
    is_race = len(models) > 1 or (attempts or 1) > 1
    if thread is not None:
        _refuse_in_follow_up(repo is not None or bool(branch), bool(reference), is_race)
    if is_race and patch:
        raise typer.BadParameter("With several attempts, give --patch to `treadle pick`.")
    with report_errors(as_json):
        results.check_writable(patch)
        rules = {"mode": mode, "policy": approvals, "folder": cwd, "effort": effort}
        given: dict[str, Any] = {"prompt": read_prompt(prompt), "rules": rules, "zdr": zdr}
        given["include_changes"] = include_changes
        if is_race:
            given |= {"models": models, "attempts": attempts}
        elif models:
            given["model"] = models[0]
        backend = connect()
        key, reply = context.obj or ("", b"")  # From `start_early`, which has the same options.
        if reply:
            task = tasks.started_early(backend, repo, reply)
        elif thread is None:
            given["references"] = [backend.repository(each) for each in reference or []]
            task = tasks.start(backend, repo, key=key, branch=branch, **given)
        else:
            task = tasks.follow_up(backend, tasks.find(backend, thread), **given)
        results.wait_and_report(backend, task, patch, as_json, started_here=True)


def _refuse_in_follow_up(names_source: bool, has_references: bool, is_race: bool) -> None:
    if names_source:
        raise typer.BadParameter("--repo and --branch are for a new task, so not with --thread.")
    if has_references:
        raise typer.BadParameter("--reference is for a new task, so not with --thread.")
    if is_race:
        raise typer.BadParameter("Several attempts are for a new task, so not with --thread.")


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
        results.wait_and_report(*find_task(task_id), patch, as_json, started_here=False)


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
        comparison.report(*find_task(task_id), again=again, as_json=as_json)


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
        backend, task = find_task(task_id)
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
        backend, task = find_task(task_id)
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
        backend, task = find_task(task_id)
        task = tasks.decide(backend, task, decision, message)
        results.wait_and_report(backend, task, patch, as_json, started_here=True)
