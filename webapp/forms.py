"""Shows a TreadleError where a form shows its own errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm

from agent_worker.errors import TreadleError


@contextmanager
def errors_on(form: BaseForm, field: str | None = None) -> Iterator[None]:
    try:
        yield
    except TreadleError as error:
        form.add_error(field, str(error))
