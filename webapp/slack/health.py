"""Says whether a team's connection to Slack works, and why not."""

from django.template.defaultfilters import pluralize

from webapp.accounts.models import Team
from webapp.slack.models import Connection, connection_of
from webapp.slack.schemas import SlackStatus


def status_of(team: Team) -> SlackStatus:
    if (connection := connection_of(team)) is None:
        return SlackStatus(state="none", summary="Slack is not connected.")
    emails = connection.accounts.values_list("membership__user__email", flat=True)
    status = SlackStatus(
        state="listening",
        summary=f"Treadle is listening in {connection.workspace} as @{connection.bot_name}.",
        workspace=connection.workspace,
        bot=connection.bot_name,
        linked=sorted(emails),
        undelivered=_undelivered(connection),
    )
    if connection.problem:
        status.state, status.summary = "failing", connection.problem
    elif not connection.is_listening:
        status.state = "waiting"
        status.summary = (
            f"Treadle has the tokens for {connection.workspace}, but no worker is listening yet. "
            "A running worker connects within a minute."
        )
    return status


def _undelivered(connection: Connection) -> str | None:
    failed = [
        each
        for rows in (connection.events, connection.status_messages)
        for each in rows.exclude(problem="").values_list("created_at", "problem")
    ]
    if not failed:
        return None
    count = f"{len(failed)} message{pluralize(len(failed))}"
    return f"{count} could not be read or written. The latest: {max(failed)[1]}"
