"""The `treadle webhooks` commands."""

from typing import Annotated

import typer

from webapp.cli.commands.options import AsJson, Yes
from webapp.cli.terminal import confirm, report_errors, tell

app = typer.Typer(help="Post the outcomes of the team's tasks to other programs.")

Which = Annotated[str, typer.Argument(metavar="WEBHOOK", help="Its id or its name.")]
Name = Annotated[str | None, typer.Option(help="What to call it in lists.")]
Limited = Annotated[
    bool | None,
    typer.Option("--limited/--no-limited", help="Also send the tasks of limited repositories."),
]


@app.callback(invoke_without_command=True)
def list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_webhooks()


@app.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List the webhooks."""
    from webapp.cli import webhooks

    with report_errors(as_json):
        webhooks.print_list(webhooks.of_team().all(), as_json)


@app.command()
def add(url: str, name: Name = None, limited: Limited = None, as_json: AsJson = False) -> None:
    """Add a webhook, and print its signing secret."""
    from webapp.cli import webhooks
    from webapp.webhooks.schemas import NewWebhook

    with report_errors(as_json):
        new = NewWebhook(url=url, name=name, include_limited=limited)
        webhooks.print_secret(webhooks.of_team().add(new), as_json)


@app.command()
def change(
    which: Which,
    url: Annotated[str | None, typer.Option(help="A new address.")] = None,
    name: Name = None,
    limited: Limited = None,
    enabled: Annotated[bool | None, typer.Option("--on/--off", help="Whether to send.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a webhook, or turn it on or off."""
    from webapp.cli import webhooks
    from webapp.webhooks.schemas import WebhookChange

    with report_errors(as_json):
        team, found = webhooks.find(which)
        body = WebhookChange(url=url, name=name, include_limited=limited, enabled=enabled)
        webhooks.print_one(team.change(found.id, body), as_json)


@app.command()
def replace_secret(which: Which, as_json: AsJson = False) -> None:
    """Print a new secret. For 24 hours, messages are signed with the old one too."""
    from webapp.cli import webhooks

    with report_errors(as_json):
        team, found = webhooks.find(which)
        webhooks.print_secret(team.replace_secret(found.id), as_json)


@app.command()
def remove(which: Which, yes: Yes = False) -> None:
    """Remove a webhook and its deliveries."""
    from webapp.cli import webhooks

    with report_errors():
        team, found = webhooks.find(which)
        if not yes:
            confirm(f"Remove {found.name} and its deliveries?")
        team.remove(found.id)
        tell(f"Removed {found.name}.")


@app.command()
def deliveries(which: Which, as_json: AsJson = False) -> None:
    """List the latest 200 deliveries, newest first."""
    from webapp.cli import webhooks

    with report_errors(as_json):
        team, found = webhooks.find(which)
        webhooks.print_deliveries(team.deliveries(found.id), as_json)


@app.command("test")
def send_test(which: Which, as_json: AsJson = False) -> None:
    """Send a test message. Exits 1 unless it is delivered."""
    from webapp.cli import webhooks

    with report_errors(as_json):
        team, found = webhooks.find(which)
        webhooks.await_result(team, found.id, team.send_test(found.id), as_json)


@app.command()
def resend(which: Which, message_id: str, as_json: AsJson = False) -> None:
    """Send a message again, under the same id. Exits 1 unless it is delivered."""
    from webapp.cli import webhooks

    with report_errors(as_json):
        team, found = webhooks.find(which)
        sent = team.resend(found.id, webhooks.read_message_id(message_id))
        webhooks.await_result(team, found.id, sent, as_json)
