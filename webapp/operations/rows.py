"""Converts rows to and from JSON lines that suit either database, without decrypting them."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from django.apps.registry import Apps
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor
from django.db.models.functions import Cast

from webapp.sealing import SecretField, SecretPairsField

Row = dict[str, Any]
Table = type[models.Model]
Migration = tuple[str, str]

SECRET_FIELDS = (SecretField, SecretPairsField)
BATCH = 100
# Sign-ins, counts of attempts and running processes mean nothing after a restore.
# The notifications that were queued have probably been sent since.
_TRANSIENT = {
    "notifications.Notification",
    "sessions.Session",
    "accounts.CacheEntry",
    "operations.Worker",
}


def tables(apps: Apps) -> list[Table]:
    found = apps.get_models(include_auto_created=True)
    return [each for each in found if not each._meta.proxy and each._meta.label not in _TRANSIENT]


def newest_migrations() -> list[Migration]:
    return list(MigrationExecutor(connection).loader.graph.leaf_nodes())


@contextmanager
def snapshot() -> Iterator[None]:
    """Opens a consistent, read-only view. Unlike `atomic` on SQLite, it blocks no writer."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("BEGIN DEFERRED")
        else:
            cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def as_stored(field: "models.Field[Any, Any]") -> str | Cast:
    is_secret = isinstance(field, SECRET_FIELDS)
    return Cast(field.attname, models.TextField()) if is_secret else field.attname


def read_rows(table: Table) -> Iterator[Row]:
    fields = table._meta.fields
    rows = table._base_manager.order_by("pk").values_list(*map(as_stored, fields))
    for values in rows.iterator(BATCH):
        yield {field.attname: value for field, value in zip(fields, values, strict=True)}


def to_line(row: Row) -> bytes:
    def spell(value: object) -> str:
        is_binary = isinstance(value, bytes | memoryview)
        return base64.b64encode(value).decode() if is_binary else str(value)  # type: ignore[arg-type]

    return json.dumps(row, default=spell).encode() + b"\n"


def insert_rows(table: Table, rows: Iterable[Row]) -> None:
    """Inserts rows by SQL, since the ORM would seal secrets twice, reset dates and send signals."""
    fields, quote = table._meta.fields, connection.ops.quote_name
    columns = ", ".join(quote(str(field.column)) for field in fields)
    places = ", ".join(["%s"] * len(fields))
    sql = f"INSERT INTO {quote(table._meta.db_table)} ({columns}) VALUES ({places})"
    readers = {field.attname: _reader(field) for field in fields}
    values = ([read(row[name]) for name, read in readers.items()] for row in rows)
    with connection.cursor() as cursor:
        while batch := list(islice(values, BATCH)):
            cursor.executemany(sql, batch)


def _reader(field: "models.Field[Any, Any]") -> Callable[[Any], Any]:
    if isinstance(field, SECRET_FIELDS):
        return lambda value: value
    return lambda value: field.get_db_prep_save(field.to_python(value), connection)
