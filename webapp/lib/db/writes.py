"""Frequent writes of one row, whose SQL is built once and planned once.

They do what `save` does for a model that does not override it, except that they send no `pre_save`
and take only plain values: no expression, and no default of the database.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DatabaseError, connections, transaction
from django.db.models import Model
from django.db.models.signals import post_save

M = TypeVar("M", bound=Model)
_Statement = tuple[str, list[Any]]
"""SQL, and the fields whose values it takes."""


def insert(row: M, *, or_update: Sequence[str] = ()) -> M:
    """Stores a new row. If its primary key is taken, only the fields in `or_update` are written."""
    is_numbered = row.pk is None
    [(pk,)] = _run(row, _insert(type(row), is_numbered, *or_update), is_new=True)
    if is_numbered:
        row.pk = pk
    row._state.adding, row._state.db = False, "default"
    post_save.send(type(row), instance=row, created=True, update_fields=None)
    return row


def update(row: Model, *names: str) -> None:
    """Writes these fields of a stored row, or with none named all of them."""
    if not _run(row, _update(type(row), *names), is_new=False):
        raise DatabaseError(f"That {row._meta.verbose_name} is not stored.")
    post_save.send(type(row), instance=row, created=False, update_fields=frozenset(names) or None)


def _run(row: Model, statement: _Statement, *, is_new: bool) -> list[tuple[Any]]:
    sql, fields = statement
    database: Any = connections["default"]
    values = [each.get_db_prep_save(each.pre_save(row, is_new), database) for each in fields]
    with (
        transaction.mark_for_rollback_on_error(),
        database.prepared_cursor() as cursor,
        database.wrap_database_errors,
    ):
        return list(cursor.execute(sql, values).fetchall())


@cache
def _insert(table: Any, is_numbered: bool, *or_update: str) -> _Statement:
    meta = table._meta
    fields = [each for each in meta.concrete_fields if not (is_numbered and each.primary_key)]
    columns = ", ".join(f'"{each.column}"' for each in fields)
    sql = f'INSERT INTO "{meta.db_table}" ({columns}) VALUES ({", ".join(["%s"] * len(fields))})'
    if replaced := [meta.get_field(name).column for name in or_update]:
        changes = ", ".join(f'"{column}" = excluded."{column}"' for column in replaced)
        sql += f' ON CONFLICT ("{meta.pk.column}") DO UPDATE SET {changes}'
    return f'{sql} RETURNING "{meta.pk.column}"', fields


@cache
def _update(table: Any, *names: str) -> _Statement:
    meta = table._meta
    named = [meta.get_field(name) for name in dict.fromkeys(names)]
    fields = named or [each for each in meta.concrete_fields if not each.primary_key]
    changes = ", ".join(f'"{each.column}" = %s' for each in fields)
    sql = f'UPDATE "{meta.db_table}" SET {changes} WHERE "{meta.pk.column}" = %s RETURNING 1'
    return sql, [*fields, meta.pk]
