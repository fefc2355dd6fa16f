"""The paging parameters that every list of the API takes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, TypeVar

from django.db.models import Model, QuerySet
from ninja.errors import ValidationError
from pydantic import BaseModel, Field

from webapp.api.bodies import Text
from webapp.lib.paging import BadCursor, cursor_after, read_page, values_of

T = TypeVar("T")
Row = TypeVar("Row", bound=Model)


class Paging(BaseModel):
    limit: int = Field(50, ge=1, le=200)
    cursor: Annotated[Text, Field(max_length=1000, description="A page's `next`.")] = ""


def page_of(rows: QuerySet[Row], paging: Paging, *order: str) -> tuple[list[Row], str | None]:
    """Returns a page's rows and the next page's cursor. The columns of `order` must not change."""
    with checked_cursor():
        found, cursor = read_page(rows, order, paging.limit, paging.cursor)
    return found, cursor or None


def page_of_named(by_name: Mapping[str, T], paging: Paging) -> tuple[list[T], str | None]:
    """Pages by name through a list that is not in the database."""
    with checked_cursor():
        after = "|".join(values_of(paging.cursor))
    names = sorted(name for name in by_name if name > after)
    cursor = cursor_after(names[paging.limit - 1]) if len(names) > paging.limit else None
    return [by_name[name] for name in names[: paging.limit]], cursor


@contextmanager
def checked_cursor() -> Iterator[None]:
    try:
        yield
    except BadCursor:
        fault = {"loc": ("query", "cursor"), "msg": "it is not the `next` of this list"}
        raise ValidationError([fault]) from None
