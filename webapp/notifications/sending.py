"""Queues notifications, and hands each to its channel if it is still true and still wanted."""

from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from webapp.accounts.models import Team, User
from webapp.lib.db.connections import release_connection
from webapp.notifications.channels import CHANNELS, MAIL, Message, channel_for
from webapp.notifications.models import Kind, Notification
from webapp.notifications.outbox import Undeliverable

SETTLE = timedelta(seconds=3)
"""Lets what follows at once overtake a notification, such as the turn that fixes failed CI."""

Describe = Callable[[User, str], Message | None]
_TOPICS: dict[str, Describe] = {}


def topic(name: str) -> Callable[[Describe], Describe]:
    """Registers the function that makes a topic's words from the user and `about`.

    It runs just before each attempt to send. It returns None if the news has stopped being true or
    the user may no longer see it, and raises `outbox.NotYet` to hold the notification back.
    """

    def register(describe: Describe) -> Describe:
        _TOPICS[name] = describe
        return describe

    return register


def notify(user: User, team: Team, kind: Kind, topic: str, about: object) -> None:
    """Queues a notification if the user wants its kind. Call it in the causing transaction."""
    if channel := channel_for(user, team, kind):
        Notification.objects.create(
            user=user,
            team=team,
            kind=kind,
            channel=channel.name,
            topic=topic,
            about=str(about),
            due_at=timezone.now() + SETTLE,
        )


def withdraw(topic: str, about: object) -> None:
    """Deletes everyone's notifications about something."""
    Notification.objects.filter(topic=topic, about=str(about)).delete()


def send(notification: Notification) -> None:
    user, team = notification.user, notification.team
    channel = channel_for(user, team, Kind(notification.kind))
    message = _TOPICS[notification.topic](user, notification.about) if channel else None
    # If it has just been withdrawn, the message may be about later news, which has its own.
    if channel and message and Notification.objects.filter(pk=notification.pk).exists():
        release_connection()
        try:
            channel.send(user, team, message, notification.pk)
        except Undeliverable:
            if channel.name == MAIL or CHANNELS[MAIL].why_unavailable(user, team):
                raise
            CHANNELS[MAIL].send(user, team, message, notification.pk)
    notification.delete()
