"""A lookup for long lists of ids."""

import json
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import F, Lookup


class OneOf(Lookup[Any]):
    """Filters as `__in` does, but sends the ids as one parameter.

    Django and the driver take longer over hundreds of parameters than the query takes to run.
    """

    prepare_rhs = False

    def __init__(self, field: str, ids: Iterable[UUID]) -> None:
        super().__init__(F(field), ",".join(each.hex for each in ids))

    def as_postgresql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, parameters = self.process_lhs(compiler, connection)
        return f"{column} = ANY(%s::uuid[])", [*parameters, f"{{{self.rhs}}}"]

    def as_sqlite(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, parameters = self.process_lhs(compiler, connection)
        ids = json.dumps(self.rhs.split(","))
        return f"{column} IN (SELECT value FROM JSON_EACH(%s))", [*parameters, ids]
