"""What all responses share: errors, pages, names and amounts."""

from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from agent_worker.lib.schema import Amount, Schema

T = TypeVar("T")
Dollars = Annotated[Amount, Field(description="In dollars.")]


class Shape(Schema):
    model_config = ConfigDict(from_attributes=True)


class Fault(Shape):
    field: str
    message: str


class Problem(Shape):
    code: str
    """A stable code, for programs."""
    message: str
    """An explanation, for people."""
    fields: list[Fault]
    """Empty unless the code is `invalid`."""


class Error(Shape):
    error: Problem


# Not a Shape: to find each Page[...]'s docstrings, pydantic would search every loaded module.
class Page(BaseModel, Generic[T]):
    model_config = ConfigDict(from_attributes=True)

    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page. Null on the last.")


class Named(Shape):
    id: int
    name: str
