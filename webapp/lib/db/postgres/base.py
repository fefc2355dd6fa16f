"""Django's PostgreSQL back end, made to wait through a restart and to work behind PgBouncer.

It uses Django's private `_configure_connection`, `_prepare_cursor` and `_set_autocommit`. Check
them on an upgrade.
"""

import re
import select
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
import psycopg.sql
from django.db import NotSupportedError
from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper

# Shorter than a lease, so that a frozen worker's locks are gone when its turns are taken over.
MAX_IDLE_TRANSACTION = "15s"
MAX_PREPARED = 300
_IDLE = psycopg.pq.TransactionStatus.IDLE


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Waits for the server, and passes over the connections that it has closed.

        The pool's own check pauses longer after each of those, and ten outlast a lease.
        """
        while True:
            found = super().get_new_connection(conn_params)
            if not (self.pool and _hung_up(found)):
                return found
            found.close()
            self.pool.putconn(found)

    def execute_prepared(self, sql: str, values: Sequence[object]) -> tuple[Any, ...] | None:
        """Runs a statement that the server plans only once, and returns its first row."""
        with self._preparing() as cursor:
            return cursor.execute(sql, values).fetchone()

    @contextmanager
    def prepared_cursor(self) -> Iterator[Any]:
        """Yields a cursor whose statements the server plans only once."""
        self.close_if_health_check_failed()
        with self._preparing() as cursor:
            yield self._prepare_cursor(cursor)  # type: ignore[attr-defined]

    @contextmanager
    def _preparing(self) -> Iterator[psycopg.Cursor[Any]]:
        self.ensure_connection()
        try:
            with self.wrap_database_errors, psycopg.Cursor(self.connection) as cursor:
                yield cursor
        except NotSupportedError:
            # A migration has changed a column's type, so this session's statement fails for good.
            self.connection.close()
            self.close()
            raise

    def with_constants(
        self, sql: str, parameters: Sequence[object], variable: type
    ) -> tuple[str, list[object]]:
        """Writes all parameters but the variables into the SQL.

        A plan that is made for any values could use no partial index, and would not know its limit.
        """
        self.ensure_connection()
        waiting = iter(parameters)

        def fill(mark: re.Match[str]) -> str:
            if mark[0] == "%%" or isinstance(value := next(waiting), variable):
                return mark[0]
            return psycopg.sql.quote(value, self.connection).replace("%", "%%")

        return re.sub("%[%s]", fill, sql), [p for p in parameters if isinstance(p, variable)]

    def chunked_cursor(self) -> CursorWrapper:
        """Returns a server-side cursor, unless it would outlive its hold on the server."""
        if self.is_behind_pooler and self.connection.info.transaction_status == _IDLE:
            return self.cursor()
        return super().chunked_cursor()

    @property
    def is_behind_pooler(self) -> bool:
        """Says whether each transaction may run in another of the server's sessions."""
        self.ensure_connection()
        return self.connection.prepare_threshold is None

    def _set_autocommit(self, autocommit: bool) -> None:
        super()._set_autocommit(autocommit)  # type: ignore[misc]
        if not autocommit and self.is_behind_pooler:
            with self.wrap_database_errors:
                self.connection.execute(f"SET LOCAL {_idle_limit()}")

    def _configure_connection(self, connection: psycopg.Connection[Any]) -> bool:
        super()._configure_connection(connection)  # type: ignore[misc]
        # A pooler makes up the process id with which it greets its clients.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (
            connection.info.backend_pid,
        ):
            connection.prepare_threshold = 0  # Django's own cursors never prepare.
            connection.prepared_max = MAX_PREPARED
            # Otherwise each connection plans a statement five times before it keeps the plan.
            connection.execute(f"SET {_idle_limit()}; SET plan_cache_mode = force_generic_plan")
        else:
            connection.prepare_threshold = None
        return True


def _idle_limit() -> str:
    return f"idle_in_transaction_session_timeout = '{MAX_IDLE_TRANSACTION}'"


def _hung_up(connection: psycopg.Connection[Any]) -> bool:
    """Says whether the server has closed an idle connection.

    That is all it ever sends on one, so no round trip is needed.
    """
    if connection.closed:
        return True
    watch = select.poll()
    watch.register(connection.fileno(), select.POLLIN)
    return bool(watch.poll(0))
