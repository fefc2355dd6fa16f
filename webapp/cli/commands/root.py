"""The `treadle` command as Typer knows it, with `up` and `doctor`."""

from typing import Annotated

import typer

from webapp.cli.commands import (
    evals,
    files,
    managing,
    notifications,
    operations,
    previews,
    running,
    saved_tasks,
    slack,
    webhooks,
)
from webapp.cli.terminal import put, report_errors

app = typer.Typer(
    help="Treadle, a self-hosted coding agent service.\n\n"
    "With TREADLE_URL and TREADLE_TOKEN, the commands about tasks are clients of that server. "
    "Without them they work on the data in TREADLE_HOME.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


def keep_only(group: typer.Typer) -> None:
    """Drops the other groups, since Typer builds all the commands before it runs one."""
    app.registered_groups = [each for each in app.registered_groups if each.typer_instance is group]


app.add_typer(running.app)
app.add_typer(managing.app)
app.add_typer(saved_tasks.app)
app.add_typer(previews.app)
app.add_typer(files.app)
app.add_typer(evals.app)
app.add_typer(notifications.app)
app.add_typer(webhooks.app, name="webhooks", rich_help_panel="Notifications")
app.add_typer(slack.app)
app.add_typer(operations.app)
