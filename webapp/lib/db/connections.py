"""Database connections for code that runs outside a request."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import Error, InterfaceError, OperationalError, connection, connections, transaction

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_WAIT_SECONDS = 600
# SQLSTATEs: no connection, a shutdown, a deadlock, a transaction ended for lying idle, a former
# primary, and too many connections.
_PASSING = ("08", "57P", "40", "25P03", "25006", "53300")


def release_connection() -> None:
    """Returns the connection to the pool. Call it before a long wait."""
    database = connections["default"]
    if not database.in_atomic_block:
        database.close()


@contextmanager
def atomic_then_release() -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    finally:
        release_connection()


class PoolSafeLock:
    """A reentrant lock whose waiters hold no connection, since its holder may need the last one."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            release_connection()
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def is_outage(error: object) -> bool:
    """Says whether the database was down or busy, so that a retry can succeed."""
    if not isinstance(error, Error):
        return False
    if connection.vendor == "sqlite":
        return "database is locked" in str(error)
    if state := getattr(error.__cause__, "sqlstate", None):
        return bool(state.startswith(_PASSING))
    return isinstance(error, OperationalError | InterfaceError)


def retry_on_outage(job: Callable[[], T]) -> T:
    """Runs a job, and retries it during an outage.

    The job must be safe to repeat after a commit that got no answer.
    """
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while True:
        try:
            return job()
        except Error as error:
            if not is_outage(error) or time.monotonic() > deadline:
                raise
            log.warning("Waiting for the database (%s).", type(error).__name__)
        release_connection()
        time.sleep(0.2)
