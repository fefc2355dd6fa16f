"""Runs events and status messages through the outbox, within Slack's rate limits."""

from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from django.db.models import QuerySet
from django.utils import timezone

from webapp.notifications.outbox import NotYet
from webapp.slack import handling, status
from webapp.slack.client import BadToken, RateLimited, Slack
from webapp.slack.models import Connection, Event, StatusMessage

Row = TypeVar("Row", Event, StatusMessage)


def due(table: type[Row]) -> QuerySet[Row]:
    """Makes the rows due that are wanted again, and selects those that Slack will take now."""
    now = timezone.now()
    wanted = table.objects.filter(again=True, claim=None).exclude(due_at__lte=now)
    if wanted.exists():  # A read does not wait for SQLite's one writer.
        wanted.update(due_at=now, failures=0)
    return table.objects.filter(connection__paused_until__lte=now)


def retry_failed(connection: Connection) -> None:
    """Makes every failed job due now, also those that were given up."""
    now = timezone.now()
    for rows in (connection.events.exclude(due_at=None), connection.status_messages.all()):
        rows.filter(claim=None).exclude(problem="").update(due_at=now)


def handle_event(event: Event) -> None:
    _run(event, handling.handle)


def write_status(message: StatusMessage) -> None:
    _run(message, status.write)


def _run(row: Row, job: Callable[[Slack, Row], None]) -> None:
    connection, own = row.connection, Connection.objects.filter(pk=row.connection_id)
    if connection.paused_until > timezone.now():
        raise NotYet
    # Before anything is read, so that a change from now on asks for another run.
    if type(row).objects.filter(pk=row.pk, again=True).update(again=False):
        row.refresh_from_db()
    try:
        job(Slack(connection.bot_token), row)
    except RateLimited as error:
        own.update(paused_until=timezone.now() + timedelta(seconds=error.wait))
        raise NotYet from None
    except BadToken as error:
        own.update(problem=str(error), listener=None)
        raise
    row.failures = 0
