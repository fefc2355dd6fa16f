"""Keyset paging: a page begins after a row, so rows that come and go shift nothing."""

import base64
from typing import Annotated, TypeVar

from django.core.exceptions import ValidationError as InvalidValue
from django.db.models import Model, Q, QuerySet
from ninja.errors import ValidationError
from pydantic import BaseModel, Field

from webapp.api.bodies import Text

Row = TypeVar("Row", bound=Model)


class Paging(BaseModel):
    limit: int = Field(50, ge=1, le=200)
    cursor: Annotated[Text, Field(max_length=200, description="A page's `next`.")] = ""


def page_of(rows: QuerySet[Row], paging: Paging, *order: str) -> tuple[list[Row], str | None]:
    """The rows, and the next page's cursor. `order` ends in a unique column, and none changes."""
    try:
        if paging.cursor:
            values = base64.urlsafe_b64decode(paging.cursor + "==").decode().split("|")
            rows = rows.filter(_beyond(list(zip(order, values, strict=True))))
        found = list(rows.order_by(*order)[: paging.limit + 1])
    except (ValueError, OverflowError, InvalidValue):
        fault = {"loc": ("query", "cursor"), "msg": "it is not the `next` of this list"}
        raise ValidationError([fault]) from None
    if len(found) <= paging.limit:
        return found, None
    last = "|".join(str(getattr(found[-2], name.lstrip("-"))) for name in order)
    return found[:-1], base64.urlsafe_b64encode(last.encode()).decode().rstrip("=")


def _beyond(keys: list[tuple[str, str]]) -> Q:
    (column, value), *rest = keys
    name = column.lstrip("-")
    past = Q(**{f"{name}__{'lt' if column.startswith('-') else 'gt'}": value})
    return past | (Q(**{name: value}) & _beyond(rest)) if rest else past
