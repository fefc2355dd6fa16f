"""Django's SQLite back end, with a pool of connections and a queue for writers.

It overrides Django's private `_close`, `_commit`, `_rollback` and
`_start_transaction_under_autocommit`. Check them on an upgrade.
"""

import atexit
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from webapp.lib.db.sqlite import MAX_WAIT_SECONDS

MAX_IDLE = 10

# A new connection reads the whole schema, which takes longer than most requests do.
_idle: dict[str, list[sqlite3.Connection]] = defaultdict(list)
# SQLite has one writer, and those who wait for it sleep longer and longer. A lock lines them up.
_writer = threading.Lock()


class DatabaseWrapper(base.DatabaseWrapper):
    _file = ""
    _is_writer = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self._file = str(conn_params["database"])
        try:
            return _idle[self._file].pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    @contextmanager
    def plain_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yields the driver's connection in a transaction, for less time than `atomic` takes."""
        self.ensure_connection()
        with self.wrap_database_errors:
            if self.in_atomic_block:
                yield self.connection
                return
            self._wait_to_write()
            try:
                with self.connection:
                    self.connection.execute("BEGIN IMMEDIATE")
                    yield self.connection
            finally:
                self._let_others_write()

    def prepared_cursor(self) -> Any:
        """Returns a plain cursor, since sqlite3 keeps recent statements by itself."""
        return self.cursor()

    def with_constants(
        self, sql: str, parameters: Sequence[object], variable: type
    ) -> tuple[str, Sequence[object]]:
        """Changes nothing, since SQLite plans again where a parameter's value matters."""
        return sql, parameters

    def close_pool(self) -> None:
        """Closes the idle connections. Call it before the database's file is replaced."""
        _close_idle()

    def _close(self) -> None:
        try:
            if self.connection.in_transaction or len(_idle[self._file]) >= MAX_IDLE:
                self.connection.close()
            else:
                _idle[self._file].append(self.connection)
                self.connection = None
        finally:
            self._let_others_write()

    def _start_transaction_under_autocommit(self) -> None:
        self._wait_to_write()
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        except BaseException:
            self._let_others_write()
            raise

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        self._let_others_write()  # A commit that fails is followed by a rollback.

    def _rollback(self) -> None:
        try:
            super()._rollback()  # type: ignore[misc]
        finally:
            self._let_others_write()

    def _wait_to_write(self) -> None:
        if not _writer.acquire(timeout=MAX_WAIT_SECONDS):
            raise OperationalError("database is locked")
        self._is_writer = True

    def _let_others_write(self) -> None:
        if self._is_writer:
            self._is_writer = False
            _writer.release()


@atexit.register
def _close_idle() -> None:
    """Closes the idle connections. The last one moves the write-ahead log into the main file."""
    for connections in list(_idle.values()):
        with suppress(IndexError):
            while True:
                connections.pop().close()
