"""Queries whose SQL is built once. Django takes longer to build a small query than to run it.

PostgreSQL also keeps the plans of those that look up ids. This replaces the `get_compiler` of a
query, and the `execute_sql` and `get_converters` of its compiler. Check them on an upgrade.
"""

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar
from uuid import UUID

from django.db import connections
from django.db.models import Model, QuerySet, Value

P = ParamSpec("P")
M = TypeVar("M", bound=Model)
Row = TypeVar("Row")
_Shape = tuple[tuple[str, ...], tuple[tuple[str, object], ...]]
"""The lookups that take a value, and those that are fixed."""


def prepared(build: Callable[P, QuerySet[M, Row]]) -> Callable[P, list[Row]]:
    """Turns a function that returns a queryset into one that returns its rows.

    `build` runs once, with placeholders for its positional arguments, which it can only hand to
    lookups. They may be numbers, text, UUIDs or times, but not None. Keyword arguments are passed
    as they are, and each set of them gets SQL of its own. `build` must read nothing else that can
    change, such as the clock.
    """
    statements: dict[object, _Statement[M, Row]] = {}

    @wraps(build)
    def run(*values: P.args, **constants: P.kwargs) -> list[Row]:
        key = (*map(type, values), *constants.items())
        if key not in statements:
            placeholders: Any = [_Placeholder(value, place) for place, value in enumerate(values)]
            statements[key] = _Statement(build(*placeholders, **constants))
        return statements[key].run(values)

    return run


class _Placeholder(Value):
    def __init__(self, example: object, place: int) -> None:
        if not (field := Value(example)._output_field_or_none):  # type: ignore[attr-defined]
            raise TypeError(f"A prepared query cannot take a {type(example).__name__}.")
        super().__init__(None, field)
        self.place = place

    def as_sql(self, *_: object, **__: object) -> tuple[str, list[Any]]:
        return "%s", [self]


class _Statement(Generic[M, Row]):
    def __init__(self, queryset: QuerySet[M, Row]) -> None:
        self._queryset = queryset
        for lookup in queryset.query.where.leaves():  # type: ignore[attr-defined]
            if isinstance(given := getattr(lookup, "rhs", None), _Placeholder):
                given.output_field = lookup.lhs.output_field  # Which also reads a UUID from text.
        compiler: Any = queryset.query.clone().get_compiler(queryset.db)
        sql, parameters = compiler.as_sql()
        self._sql, self._parameters = compiler.connection.with_constants(
            sql, parameters, _Placeholder
        )
        converters = compiler.get_converters([each[0] for each in compiler.select])
        compiler.get_converters = lambda _: converters
        self._compiler = compiler

    def run(self, values: tuple[object, ...]) -> list[Row]:
        database: Any = connections[self._queryset.db]  # Each thread has its own.
        parameters = [
            each.output_field.get_db_prep_value(values[each.place], database)
            if isinstance(each, _Placeholder)
            else each
            for each in self._parameters
        ]
        # One plan suits every id. For any status or time, it could be to read the whole table.
        has_one_plan = all(isinstance(each, int | UUID) for each in values)
        opened = database.prepared_cursor() if has_one_plan else database.cursor()
        with opened as cursor, database.wrap_database_errors:
            rows = cursor.execute(self._sql, parameters).fetchall()
        if not rows:
            return []
        compiler = copy(self._compiler)
        compiler.connection, compiler.execute_sql = database, lambda *_, **__: [rows]
        queryset: Any = self._queryset.all()
        queryset.query.get_compiler = lambda *_, **__: compiler
        return list(queryset)


def rows_where(table: type[M], **lookups: object) -> list[M]:
    """Returns what `filter` would, in the order of the primary key.

    Rows that are looked up by a related object have that object, as those of its manager do.
    """
    values, shape = _split(lookups)
    rows = _rows(*values, table=table, shape=shape)
    for name, value in lookups.items():
        if isinstance(value, Model) and "__" not in name:
            for row in rows:
                setattr(row, name, value)
    return rows


def any_where(table: type[Model], **lookups: object) -> bool:
    values, shape = _split(lookups)
    return bool(_any(*values, table=table, shape=shape))


def first(rows: list[Row]) -> Row | None:
    """Does for the rows of a prepared query what `first` does for a queryset."""
    return rows[0] if rows else None


def _split(lookups: dict[str, object]) -> tuple[list[object], _Shape]:
    """Leaves True, False and None in the shape, since they change the SQL."""
    fixed = {name: v for name, v in lookups.items() if v is None or isinstance(v, bool)}
    given = {name: getattr(v, "pk", v) for name, v in lookups.items() if name not in fixed}
    return [*given.values()], (tuple(given), tuple(fixed.items()))


def _filtered(table: type[M], shape: _Shape, values: tuple[object, ...]) -> QuerySet[M]:
    names, fixed = shape
    return table._default_manager.filter(*zip(names, values, strict=True), *fixed)


@prepared
def _rows(*values: object, table: type[Any], shape: _Shape) -> QuerySet[Any]:
    return _filtered(table, shape, values).order_by("pk")


@prepared
def _any(*values: object, table: type[Any], shape: _Shape) -> QuerySet[Any, Any]:
    return _filtered(table, shape, values).order_by().values_list("pk")[:1]
