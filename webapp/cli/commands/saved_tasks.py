"""The `treadle saved` commands and their flags."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from webapp.cli.commands.options import AsJson, Yes
from webapp.cli.terminal import confirm, put, report_errors, tell

if TYPE_CHECKING:
    from webapp.cli.backend import Backend
    from webapp.saved_tasks.schemas import SavedTaskInfo

app = typer.Typer()
saved = typer.Typer(help="Save tasks, and run them by hand, schedule or webhook.")
app.add_typer(saved, name="saved", no_args_is_help=True, rich_help_panel="Saved tasks")


def _text(*flags: str, metavar: str = "TEXT", help: str) -> Any:  # noqa: A002
    return typer.Option(*flags, metavar=metavar, help=help)


Which = Annotated[str, typer.Argument(metavar="NAME_OR_ID")]
Prompt = Annotated[str | None, _text(help="What to do. With -, it is read from stdin.")]
Repositories = Annotated[
    list[str] | None, _text("--repo", metavar="URL_OR_PATH", help="Repeat it for each repository.")
]
References = Annotated[
    list[str] | None, _text("--reference", metavar="URL_OR_PATH", help="A repository to read.")
]
Schedule = Annotated[
    str | None, _text(help="A cron line, hourly, nightly, weekdays, weekly, monthly or never.")
]
TimeZone = Annotated[
    str | None, _text(metavar="NAME", help="Such as Europe/Berlin. By default UTC.")
]
Branch = Annotated[str | None, _text(metavar="NAME", help="By default, the default branch.")]
Model = Annotated[str | None, _text(metavar="NAME", help="By default, the team's first.")]
Mode = Annotated[str | None, _text(help="workspace-write, read-only or plan.")]
Policy = Annotated[str | None, _text("--approvals", help="never, on-request or untrusted.")]
Folder = Annotated[str | None, _text("--cwd", metavar="PATH", help="Its folder in the repository.")]
Effort = Annotated[str | None, _text(help="How hard the model reasons.")]
WebSearch = Annotated[bool | None, typer.Option(help="Let the model search the web.")]
Publish = Annotated[bool | None, typer.Option(help="Publish its changes. That is the default.")]
OnlyIfRed = Annotated[bool | None, typer.Option(help="Run only if CI has failed on the branch.")]
Zdr = Annotated[bool | None, typer.Option(help="Give its tasks zero data retention.")]


def _find(which: str) -> tuple["Backend", "SavedTaskInfo"]:
    from webapp.cli.backend import connect
    from webapp.cli.saved_tasks import find

    backend = connect()
    return backend, find(backend.saved_tasks(), which)


@saved.command("list")
def list_saved(as_json: AsJson = False) -> None:
    """List the saved tasks."""
    from webapp.cli.backend import connect
    from webapp.cli.saved_tasks import print_json, print_list

    with report_errors(as_json):
        found = connect().saved_tasks().all()
        (print_json if as_json else print_list)(found)


@saved.command()
def add(
    name: Annotated[str | None, typer.Argument(help="Not needed with --starter.")] = None,
    prompt: Prompt = None,
    starter: Annotated[
        str | None, _text(help="update-dependencies, fix-red-branch or mend-flaky-tests.")
    ] = None,
    repositories: Repositories = None,
    references: References = None,
    schedule: Schedule = None,
    time_zone: TimeZone = None,
    branch: Branch = None,
    model: Model = None,
    mode: Mode = None,
    policy: Policy = None,
    folder: Folder = None,
    effort: Effort = None,
    web_search: WebSearch = None,
    publish: Publish = None,
    only_if_red: OnlyIfRed = None,
    zdr: Zdr = None,
    as_json: AsJson = False,
) -> None:
    """Save a task."""
    flags = dict(locals())
    from webapp.api.saved_task_bodies import NewSavedTask
    from webapp.cli.backend import connect
    from webapp.cli.saved_tasks import fields_of, print_one
    from webapp.cli.tasks import valid

    with report_errors(flags.pop("as_json")):
        backend = connect()
        body = valid(NewSavedTask, fields_of(backend, flags))
        print_one(backend.saved_tasks().create(body), as_json)


@saved.command()
def edit(
    which: Which,
    name: Annotated[str | None, _text(help="Its new name.")] = None,
    prompt: Prompt = None,
    repositories: Repositories = None,
    references: References = None,
    schedule: Schedule = None,
    time_zone: TimeZone = None,
    branch: Branch = None,
    model: Model = None,
    mode: Mode = None,
    policy: Policy = None,
    folder: Folder = None,
    effort: Effort = None,
    web_search: WebSearch = None,
    publish: Publish = None,
    only_if_red: OnlyIfRed = None,
    zdr: Zdr = None,
    as_json: AsJson = False,
) -> None:
    """Change a saved task, which then runs as you. --repo and --reference replace their lists."""
    flags = dict(locals())
    from webapp.api.saved_task_bodies import SavedTaskChange
    from webapp.cli.saved_tasks import fields_of, print_one
    from webapp.cli.tasks import valid

    with report_errors(flags.pop("as_json")):
        backend, found = _find(flags.pop("which"))
        body = valid(SavedTaskChange, fields_of(backend, flags))
        print_one(backend.saved_tasks().change(found.id, body), as_json)


@saved.command()
def show(which: Which, as_json: AsJson = False) -> None:
    """Print a saved task, with its next and its latest runs."""
    from webapp.cli.saved_tasks import SHOWN_RUNS, print_json, print_one, print_runs

    with report_errors(as_json):
        backend, found = _find(which)
        runs = backend.saved_tasks().runs(found.id, SHOWN_RUNS)
        if as_json:
            print_json({**dict(found), "runs": runs})
        else:
            print_one(found, as_json)
            put(f"\n{found.prompt}\n")
            print_runs(runs, found.time_zone)


@saved.command()
def run(which: Which, repositories: Repositories = None, as_json: AsJson = False) -> None:
    """Queue a task in each repository. It exits with 1 if one of them could not be started."""
    from webapp.api.saved_task_bodies import RunOrder
    from webapp.cli.saved_tasks import print_json, print_runs

    with report_errors(as_json):
        backend, found = _find(which)
        ids = [backend.repository(each) for each in repositories] if repositories else None
        if not (ids or found.repositories):
            ids = [backend.repository(None)]
        started = backend.saved_tasks().run(found.id, RunOrder(repositories=ids))
    if as_json:
        print_json(started)
    else:
        print_runs(started.runs, found.time_zone)
    if any(each.task for each in started.runs):
        tell("`treadle wait ID` follows a task, and runs it if no server does.")
    raise typer.Exit(1 if any(each.state == "failed" for each in started.runs) else 0)


@saved.command()
def pause(which: Which, as_json: AsJson = False) -> None:
    """Keep its schedule and its webhook from starting it."""
    _act(which, "pause", as_json)


@saved.command()
def resume(which: Which, as_json: AsJson = False) -> None:
    """Resume a paused one, which then runs as you."""
    _act(which, "resume", as_json)


def _act(which: str, action: Literal["pause", "resume"], as_json: bool) -> None:
    from webapp.cli.saved_tasks import print_one

    with report_errors(as_json):
        backend, found = _find(which)
        print_one(backend.saved_tasks().act(found.id, action), as_json)


@saved.command()
def webhook(
    which: Which,
    scheme: Annotated[str, _text(help="standard, hmac or bearer.")] = "standard",
    own_secret: Annotated[
        bool, typer.Option("--secret-from-stdin", help="Use the secret that the sender has made.")
    ] = False,
    off: Annotated[bool, typer.Option("--off", help="Turn the webhook off.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Turn its webhook on or replace the secret, and print the address and the secret."""
    from webapp.api.saved_task_bodies import NewIncomingWebhook
    from webapp.cli.prompt import read_prompt
    from webapp.cli.saved_tasks import print_json
    from webapp.cli.tasks import valid

    with report_errors(as_json):
        backend, found = _find(which)
        if found.webhook and not yes:
            confirm("The present secret will stop working. Go on?")
        if off:
            backend.saved_tasks().remove_webhook(found.id)
            tell("The webhook is off.")
            return
        given = {"scheme": scheme, "secret": read_prompt("-") if own_secret else ""}
        made = backend.saved_tasks().set_webhook(found.id, valid(NewIncomingWebhook, given))
    if as_json:
        print_json(made)
    else:
        put(f"Address: {made.url}\nSecret: {made.secret}")


@saved.command()
def delete(which: Which, yes: Yes = False) -> None:
    """Delete a saved task. The tasks that it has started stay."""
    with report_errors():
        backend, found = _find(which)
        if not yes:
            confirm(f"Delete “{found.name}”?")
        backend.saved_tasks().delete(found.id)
    tell("The saved task is deleted.")
