"""The `treadle notifications` command."""

from typing import Annotated

import typer

from webapp.cli.commands.options import AsJson
from webapp.cli.terminal import put, report_errors, tell

app = typer.Typer()

Choice = Annotated[str | None, typer.Option(metavar="mail|slack|off")]


@app.command(rich_help_panel="Notifications")
def notifications(
    needs_you: Choice = None,
    failed: Choice = None,
    ready: Choice = None,
    test: Annotated[
        str | None, typer.Option(metavar="mail|slack", help="Send yourself a test.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show or choose how you are told that a task needs you, has failed or is ready for review."""
    from webapp.cli.backend import connect
    from webapp.notifications.schemas import NotificationChange

    with report_errors(as_json):
        own = connect().notifications()
        change = NotificationChange(needs_you=needs_you, failed=failed, ready=ready)
        now = own.change(change) if change.model_dump(exclude_none=True) else own.settings()
        if test is not None:
            own.send_test(test)
            tell("Sent a test.")
    if as_json:
        return print(now.model_dump_json())
    put(f"Needs you         {now.needs_you}")
    put(f"Failed            {now.failed}")
    put(f"Ready for review  {now.ready}")
    for channel in now.channels:
        if channel.unavailable and channel.name in (now.needs_you, now.failed, now.ready):
            tell(channel.unavailable, "yellow")
    if now.problem:
        tell(f"A notification has not reached you. {now.problem}", "yellow")
    return None
