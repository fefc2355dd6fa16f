"""The command that manages the team's connection to Slack."""

import os
import sys
from typing import Annotated, Literal

import typer

from agent_worker.errors import TreadleError
from webapp.cli.commands.options import AsJson, Yes
from webapp.cli.terminal import confirm, put, report_errors

app = typer.Typer()


@app.command()
def slack(
    action: Annotated[
        Literal["show", "manifest", "connect", "test", "disconnect"], typer.Argument()
    ] = "show",
    as_json: AsJson = False,
    yes: Yes = False,
) -> None:
    """Show, connect, test or disconnect Slack. For admins.

    `connect` reads SLACK_APP_TOKEN and SLACK_BOT_TOKEN, or asks for them.
    """
    from webapp.cli.backend import connect
    from webapp.slack import manifest
    from webapp.slack.schemas import SlackTokens

    if action == "manifest":
        put(manifest.as_text())
        return
    with report_errors(as_json):
        backend = connect()
        if action == "disconnect":
            if not yes:
                confirm("Disconnect Slack? Everyone's links end.")
            status = backend.disconnect_slack()
        elif action == "show":
            status = backend.slack()
        else:
            tokens = _given_tokens() if action == "connect" else {}
            status = backend.connect_slack(SlackTokens(**tokens))
    lines = filter(None, [status.summary, status.undelivered])
    put(status.model_dump_json() if as_json else "\n".join(lines))
    raise typer.Exit(1 if status.state == "failing" else 0)


def _given_tokens() -> dict[str, str]:
    """Reads the tokens. They are no flags, which would show in the list of processes."""
    labels = {"app_token": "App-level token (xapp-…)", "bot_token": "Bot token (xoxb-…)"}
    tokens = {name: os.environ.get(f"SLACK_{name.upper()}", "") for name in labels}
    if any(tokens.values()):
        return tokens
    if not (sys.stdin and sys.stdin.isatty()):
        raise TreadleError("Set SLACK_APP_TOKEN and SLACK_BOT_TOKEN, or run this on a terminal.")
    return {name: typer.prompt(label, hide_input=True, err=True) for name, label in labels.items()}
