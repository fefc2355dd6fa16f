"""The `treadle eval` command and its flags."""

from typing import Annotated

import typer

from webapp.cli.terminal import report_errors

app = typer.Typer()


@app.command("eval", rich_help_panel="Evals")
def evaluate(
    repo: Annotated[
        str | None,
        typer.Option(
            metavar="URL_OR_PATH", help="Attached if it is new. By default, this checkout."
        ),
    ] = None,
    last: Annotated[
        str | None, typer.Option(metavar="N", help="How many changes to replay. By default 10.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeat it for each model.")
    ] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on with an eval, and follow it.")
    ] = None,
    show: Annotated[str | None, typer.Option(metavar="ID", help="Print an eval's results.")] = None,
    stop: Annotated[str | None, typer.Option(metavar="ID", help="Stop an eval.")] = None,
    erase: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase an eval's transcripts for good.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the evals.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask first, even on a terminal.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Compare models by replaying a repository's latest changes. Ctrl-C stops it."""
    from webapp.cli import evals
    from webapp.cli.backend import connect
    from webapp.evals.report import read_last

    is_new = bool(model) or repo is not None or last is not None
    named = [each for each in (resume, show, stop, erase) if each is not None]
    if len(named) + listing + is_new > 1:
        raise typer.BadParameter(
            "Give only one of --resume, --show, --stop, --erase and --list, and none with the "
            "options of a new eval."
        )
    if not (named or listing or model):
        raise typer.BadParameter("Name the models to compare: --model A --model B")
    with report_errors(as_json):
        count = read_last("10" if last is None else last)
        backend = connect()
        if model:
            evals.start(backend, repo, count, model, ask=not yes, as_json=as_json)
        elif listing:
            evals.print_list(backend.evals(), as_json)
        elif resume is not None:
            evals.resume(backend.evals(), resume, as_json)
        elif stop is not None:
            evals.stop(backend.evals(), stop, as_json)
        elif erase is not None:
            evals.erase(backend.evals(), erase, ask=not yes, as_json=as_json)
        else:
            evals.show(backend.evals(), named[0], as_json)
