"""Keyset paging. A page begins after a row, so every page costs the same and none is counted.

An `order` is a list of columns as `order_by` takes them, and it must end in a unique one.
Lists whose pages are numbered use Django's `Paginator`.
"""

import base64
from collections.abc import Sequence
from typing import Any, TypeVar

from django.core.exceptions import BadRequest, ValidationError
from django.db import DataError
from django.db.models import Q, QuerySet

Row = TypeVar("Row")


class BadCursor(BadRequest):
    """Raised for a cursor that no page of the list could have returned."""


def read_page(
    rows: QuerySet[Any, Row], order: Sequence[str], size: int, cursor: str = ""
) -> tuple[list[Row], str]:
    """Returns the rows after the cursor, and the next page's cursor, which is empty at the end."""
    rows = rows.order_by(*order)
    if cursor:
        try:
            values = values_of(cursor)
            found = list(rows.filter(_after(list(zip(order, values, strict=True))))[: size + 1])
        except (ValueError, OverflowError, ValidationError, DataError):
            raise BadCursor("That is not the address of a page.") from None
    else:
        found = list(rows[: size + 1])
    if len(found) <= size:
        return found, ""
    return found[:size], cursor_after(*(getattr(found[-2], name.lstrip("-")) for name in order))


def cursor_after(*values: object) -> str:
    """Returns the cursor of the page that follows the row with these values in its `order`."""
    return base64.urlsafe_b64encode("|".join(map(str, values)).encode()).decode().rstrip("=")


def values_of(cursor: str) -> list[str]:
    try:
        return base64.urlsafe_b64decode(cursor + "==").decode().split("|")
    except ValueError:
        raise BadCursor("That is not the address of a page.") from None


def _after(keys: list[tuple[str, str]]) -> Q:
    (column, value), *rest = keys
    lookup = f"{column[1:]}__lt" if column.startswith("-") else f"{column}__gt"
    if not rest:
        return Q((lookup, value))
    # The range on the first column stands alone, so that an index can seek to it.
    return Q((f"{lookup}e", value)) & (Q((lookup, value)) | _after(rest))
