"""Validates a request's body with the matching page's form, so that both have the same rules."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import QueryDict
from ninja.errors import ValidationError
from pydantic import BaseModel


def as_typed(values: Mapping[str, Any]) -> QueryDict:
    """Converts values to form data, with a list as one item a line."""
    data = QueryDict(mutable=True)
    for name, value in values.items():
        data[name] = "\n".join(value) if isinstance(value, list) else value
    return data


def patched(row: object, body: BaseModel, *nullable: str) -> QueryDict:
    """Returns form data with the body's values, and the row's for the fields that it leaves out.

    Null clears a field that is `nullable`, and otherwise counts as left out.
    """
    given = body.model_dump(exclude_unset=True)
    changes = {name: new for name, new in given.items() if new is not None or name in nullable}
    return as_typed({name: getattr(row, name) for name in type(body).model_fields} | changes)


def require_valid(form: forms.BaseForm, *as_they_are: str) -> None:
    """Raises ValidationError unless the form is valid.

    The named fields are dictionaries already, so the form does not parse them from text.
    """
    for name in as_they_are:
        form.fields[name] = forms.Field(required=False)
    if not form.is_valid():
        raise ValidationError(
            [
                _fault("request" if name == NON_FIELD_ERRORS else name, str(problems[0]))
                for name, problems in form.errors.items()
            ]
        )


def invalid(field: str, message: str) -> ValidationError:
    return ValidationError([_fault(field, message)])


def _fault(field: str, message: str) -> dict[str, Any]:
    return {"loc": ("form", field), "msg": message.removesuffix(".")}
