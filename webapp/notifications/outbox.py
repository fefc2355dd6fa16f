"""Sends the due rows of an outbox table, each on one worker at a time, and retries failures."""

import logging
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TypeVar
from uuid import uuid4

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.lib.db.connections import is_outage
from webapp.lib.db.prepared import any_where
from webapp.notifications.models import OutboxRow

log = logging.getLogger(__name__)

Row = TypeVar("Row", bound=OutboxRow)

CLAIM = timedelta(minutes=5)
"""Far longer than a send may take, so that a claim expires only if its worker has died."""
RETRY_SECONDS: Sequence[float] = (5, 60, 300, 1800, 7200, 18_000, 36_000, 36_000)
MAX_WAIT_SECONDS = 36_000

_senders: dict[tuple[str, object], threading.Thread] = {}


class TryAgain(TreadleError):
    """Raised for a failure that may pass. `wait` is the least number of seconds to wait."""

    def __init__(self, problem: str, wait: float = 0) -> None:
        super().__init__(problem)
        self.wait = wait


class Undeliverable(TreadleError):
    """Raised for a failure that no retry would fix."""


class NotYet(Exception):
    """Raised to look at a row again a little later, without counting a failure."""

    seconds = 5


def start_senders(rows: QuerySet[Row], receiver: str, send: Callable[[Row], None]) -> None:
    """Starts a thread for each value of the field `receiver` that has due rows and no thread yet.

    A slow receiver then holds up only its own messages.
    """
    for name, sender in list(_senders.items()):
        if name[0] == receiver and not sender.is_alive():
            del _senders[name]
    is_due = {"due_at__lte": timezone.now()}
    if not any_where(rows.model, **is_due):
        return
    for value in rows.filter(**is_due).order_by().values_list(receiver, flat=True).distinct():
        if (receiver, value) not in _senders:
            own = rows.filter(**{receiver: value})
            sender = threading.Thread(target=_run_sender, args=(own, send), daemon=True)
            sender.start()
            _senders[receiver, value] = sender


def _run_sender(rows: QuerySet[Row], send: Callable[[Row], None]) -> None:
    try:
        send_due(rows, send)
    except Exception as error:
        if not is_outage(error):
            log.exception("The outbox of %s failed.", rows.model.__name__)
    finally:
        connection.close()


def send_due(rows: QuerySet[Row], send: Callable[[Row], None]) -> None:
    """Claims each row that is due now and passes it to `send`, the longest due first."""
    due = rows.filter(due_at__lte=timezone.now())
    for pk in list(due.order_by("due_at").values_list("pk", flat=True)[:100]):
        claim = uuid4()
        # Without joins, which would move the condition into a subquery that PostgreSQL does not
        # evaluate again after waiting for another worker's claim.
        own = rows.model._default_manager.filter(pk=pk)
        now = timezone.now()
        is_claimed = own.filter(due_at__lte=now).update(claim=claim, due_at=now + CLAIM)
        if is_claimed and (row := own.filter(claim=claim).first()):
            _attempt(row, send)
            own.filter(claim=claim).update(
                claim=None, due_at=row.due_at, failures=row.failures, problem=row.problem[:500]
            )


def _attempt(row: Row, send: Callable[[Row], None]) -> None:
    try:
        send(row)
    except NotYet:
        row.due_at = timezone.now() + timedelta(seconds=NotYet.seconds)
    except Undeliverable as error:
        _fail(row, str(error), None)
    except TryAgain as error:
        _fail(row, str(error), error.wait)
    except Exception as error:
        log.exception("%s %s could not be sent.", type(row).__name__, row.pk)
        _fail(row, f"Treadle hit an internal error ({type(error).__name__}). Its log has more.", 0)
    else:
        row.due_at, row.problem = None, ""


def _fail(row: OutboxRow, problem: str, wait: float | None) -> None:
    row.problem, row.due_at = problem.replace("\0", ""), None
    if wait is not None and row.failures < len(RETRY_SECONDS):
        seconds = max(RETRY_SECONDS[row.failures], min(wait, MAX_WAIT_SECONDS))
        row.due_at = timezone.now() + timedelta(seconds=seconds)
    else:
        log.warning("%s %s is given up: %s", type(row).__name__, row.pk, problem)
    row.failures += 1
