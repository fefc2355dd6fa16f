"""A task's sandbox, as the API and the command line show it."""

from typing import Literal

from webapp.api.schemas import Shape


class Sandbox(Shape):
    state: Literal["none", "opening", "open"]
    reason: str
    """With `none`, why the last sandbox ended or did not open. Otherwise empty."""
