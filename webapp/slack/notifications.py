"""Delivers notifications as direct messages."""

from uuid import UUID

from django.db import transaction

from webapp.accounts.models import Team, User
from webapp.notifications import channels
from webapp.notifications.outbox import TryAgain
from webapp.slack import blocks
from webapp.slack.client import Slack
from webapp.slack.models import Account, account_of, connection_of


class DirectMessages:
    name = "slack"
    label = "Slack"

    def why_unavailable(self, user: User, team: Team) -> str:
        if (connection := connection_of(team)) is None:
            return "Slack is not connected. An admin can connect it in Settings."
        if account_of(user, team) is None:
            return "Link your Slack account in Settings first."
        return "The connection to Slack is failing." if connection.problem else ""

    def send(self, user: User, team: Team, message: channels.Message, message_id: UUID) -> None:
        if (account := account_of(user, team)) is None:
            raise TryAgain("Your Slack account is no longer linked.")
        slack = Slack(account.connection.bot_token)
        # First, so that mail can stand in if Slack refuses, as for a deactivated account.
        channel = slack.direct_channel(account.person)
        if message.news:
            _follow_task(account, channel, message.news.thread.task_id, message_id)
            return
        content = blocks.message(
            message.headline,
            blocks.heading(message.headline, message.title),
            blocks.paragraph(message.detail),
            blocks.actions(blocks.link_button("Open in Treadle", message.url)),
        )
        slack.post_once(message_id, channel, content)


@transaction.atomic
def _follow_task(account: Account, channel: str, task_id: UUID, message_id: UUID) -> None:
    """Queues a status message, which has an approval's buttons and is emptied on erasure."""
    messages = account.connection.status_messages
    fields = {"task_id": task_id, "person": account.person, "direct": True}
    if messages.get_or_create(pk=message_id, defaults=fields | {"channel": channel})[1]:
        earlier = messages.filter(**fields, repository=None, superseded=False)
        earlier.exclude(pk=message_id).update(superseded=True, again=True)


channels.register(DirectMessages())
