"""A team's Slack app, and the work that is owed to it. No table here holds a message's text."""

from datetime import timedelta
from typing import Any

from django.db import models
from django.db.models.functions import Coalesce
from django.utils import timezone

from webapp.accounts.models import Membership, Team, User
from webapp.notifications.models import OutboxRow
from webapp.repos.models import Repository
from webapp.sealing import SecretField
from webapp.threads.models import Thread

LEASE = timedelta(seconds=20)


class Connection(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="slack_connections")
    bot_token = SecretField()
    app_token = SecretField()
    workspace_id = models.CharField(max_length=30)
    workspace = models.CharField(max_length=200)
    enterprise_id = models.CharField(max_length=30, blank=True)
    app_id = models.CharField(max_length=30, unique=True)
    """Slack spreads an app's events over its sockets, so two teams cannot share one."""
    bot_user_id = models.CharField(max_length=30)
    bot_name = models.CharField(max_length=200)
    since = models.DateTimeField(default=timezone.now)
    """Whatever happened in Slack before then is ignored."""
    listener = models.UUIDField(null=True)
    """Names the worker's socket. Clearing it makes a worker test the tokens and connect again."""
    lease_expires = models.DateTimeField(default=timezone.now)
    heard_at = models.DateTimeField(null=True)
    """When a socket was last known to be open."""
    paused_until = models.DateTimeField(default=timezone.now)
    """The end of the wait that Slack's rate limit has asked for."""
    problem = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team"], name="one_slack_connection")]

    @property
    def is_listening(self) -> bool:
        is_recent = self.heard_at is not None and self.heard_at > timezone.now() - LEASE
        return is_recent and not self.problem

    def secrets(self) -> list[tuple[str, str]]:
        return [("Slack token", self.bot_token), ("Slack token", self.app_token)]

    def user_of(self, person: str) -> User | None:
        """Returns the user to whom this Slack user id is linked."""
        account = self.accounts.filter(person=person).select_related("membership__user").first()
        return account.membership.user if account else None


class Account(models.Model):
    """The link between a person in Slack and a member of the team. It ends with the membership."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="accounts")
    membership = models.OneToOneField(Membership, models.CASCADE, related_name="+")
    person = models.CharField(max_length=30)
    """Their user id in Slack."""
    name = models.CharField(max_length=200)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["connection", "person"], name="one_slack_account")
        ]


class Job(OutboxRow):
    again = models.BooleanField(default=False, db_index=True)
    """Asks for another run. Unlike `due_at`, it can be set while a worker is running the job."""
    channel = models.CharField(max_length=30, blank=True)
    thread_ts = models.CharField(max_length=30, blank=True)
    """The first message of its thread in Slack."""
    ts = models.CharField(max_length=30, blank=True)
    """Its message. Slack names one by its channel and its timestamp."""
    person = models.CharField(max_length=30, blank=True)

    class Meta:
        abstract = True


class Event(Job):
    """Something that has happened in Slack, or a place to search for what was missed."""

    class Kind(models.TextChoices):
        MESSAGE = "message"
        CLICK = "click"
        SCAN = "scan"
        SHARING = "sharing"
        """A look at which channels are shared."""

    class State(models.TextChoices):
        NEW = "new"
        WAITING = "waiting"
        """For its author to link their account, or to choose a repository."""
        DONE = "done"

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="events")
    key = models.CharField(max_length=150)
    """The same for every delivery of the same thing."""
    kind = models.CharField(max_length=10, choices=Kind)
    state = models.CharField(max_length=10, choices=State, default=State.NEW)
    addressed = models.BooleanField(default=False)
    """It is meant for Treadle for certain, unlike a reply without a mention."""
    action = models.CharField(max_length=30, blank=True)
    value = models.CharField(max_length=200, blank=True)
    """With `action`, the button or the option that was clicked."""
    repository = models.ForeignKey(Repository, models.SET_NULL, null=True, related_name="+")
    """The one that its author chose from the menu."""
    answer = SecretField(blank=True)
    """What its author is still to be told, in a direct message."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["connection", "key"], name="one_slack_event")
        ]
        indexes = [models.Index(fields=["channel", "thread_ts"], name="slack_event_thread")]


class StatusMessage(Job):
    """The message that shows how a task stands. Replies in its thread steer the task."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="status_messages")
    task_id = models.UUIDField(db_index=True)
    direct = models.BooleanField(default=False)
    """It is in a direct message with `person`. Otherwise `person` started the task."""
    repository = models.ForeignKey(Repository, models.SET_NULL, null=True, related_name="+")
    """Set if the task was started here. The channel's next task gets the same by default."""
    superseded = models.BooleanField(default=False)
    """It is a notification, and a later one has taken its place."""
    written = models.CharField(max_length=64, blank=True)
    """A hash of what Slack shows. It is empty while that is not known."""

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["connection", "channel", "thread_ts"],
                condition=~models.Q(thread_ts=""),
                name="one_task_in_a_slack_thread",
            )
        ]


def task_ids(threads: models.QuerySet[Thread]) -> models.QuerySet[Thread, Any]:
    return threads.annotate(task=Coalesce("race", "pk")).values("task")


def connection_of(team: Team) -> Connection | None:
    return Connection.objects.filter(team=team).first()


def account_of(user: User, team: Team) -> Account | None:
    own = Account.objects.filter(membership__user=user, membership__team=team)
    return own.select_related("connection").first()
