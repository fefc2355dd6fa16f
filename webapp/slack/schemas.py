"""How a connection to Slack stands. The command line reads this too, so it imports no Django."""

from typing import Literal

from pydantic import ConfigDict

from agent_worker.lib.schema import Schema


class SlackStatus(Schema):
    state: Literal["none", "listening", "waiting", "failing"]
    """`waiting` means that the tokens work, and that no worker has a socket open."""
    summary: str
    """The state in a sentence, with the cause of any failure."""
    workspace: str | None = None
    bot: str | None = None
    linked: list[str] = []
    """The email addresses of the members who have linked their accounts."""
    undelivered: str | None = None
    """Says why, if messages could not be read or written."""


class SlackTokens(Schema):
    """Leave a token out to keep the stored one. With neither, the stored ones are tested."""

    model_config = ConfigDict(extra="forbid")

    bot_token: str = ""
    app_token: str = ""
