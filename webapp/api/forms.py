"""Holds a request's body to the form of the page that does the same, so that both refuse alike."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import QueryDict
from ninja.errors import ValidationError


def as_typed(values: Mapping[str, Any]) -> QueryDict:
    """A list becomes lines."""
    data = QueryDict(mutable=True)
    for name, value in values.items():
        data[name] = "\n".join(value) if isinstance(value, list) else value
    return data


def require_valid(form: forms.BaseForm, *as_they_are: str) -> None:
    """The named fields come as dictionaries, which the page would have had to read from text."""
    for name in as_they_are:
        form.fields[name] = forms.Field(required=False)
    if not form.is_valid():
        raise ValidationError(
            [
                {"loc": ("form", name), "msg": str(problems[0]).removesuffix(".")}
                for name, problems in form.errors.items()
            ]
        )
