"""Tests an app's two tokens against Slack."""

import re
from typing import NamedTuple

from agent_worker.errors import TreadleError
from webapp.slack.client import Slack
from webapp.slack.manifest import SCOPES


class Tested(NamedTuple):
    facts: dict[str, str]
    """What Slack says of the app, by the names of a connection's fields."""
    socket_url: str


def check_tokens(bot_token: str, app_token: str) -> Tested:
    """Raises a TreadleError that says what to fix, unless the tokens can do all that is needed."""
    if not re.fullmatch(r"xoxb-[\w-]+", bot_token, re.ASCII):
        raise TreadleError(
            "The bot token begins with xoxb-. Copy it from the app's page OAuth & Permissions."
        )
    if not re.fullmatch(r"xapp-[\w-]+", app_token, re.ASCII):
        raise TreadleError(
            "The app-level token begins with xapp-. Make one on the app's page Basic Information."
        )
    slack = Slack(bot_token)
    bot = slack.call("auth.test")
    if missing := [each for each in SCOPES if each not in slack.scopes]:
        raise TreadleError(
            f"The bot token lacks {', '.join(missing)}. Paste Treadle's manifest into the app's "
            "page App Manifest, and reinstall the app."
        )
    app_id = slack.call("bots.info", bot=bot["bot_id"])["bot"]["app_id"]
    named = re.match(r"xapp-\d+-(A[A-Z0-9]+)-", app_token)
    if named and named[1] != app_id:
        raise TreadleError("The two tokens belong to different Slack apps. Copy both from one.")
    facts = {
        "workspace_id": bot["team_id"],
        "workspace": bot["team"][:200],
        "enterprise_id": bot.get("enterprise_id") or "",
        "app_id": app_id,
        "bot_user_id": bot["user_id"],
        "bot_name": bot["user"][:200],
    }
    return Tested(facts, slack.call("apps.connections.open", app_token=app_token)["url"])
