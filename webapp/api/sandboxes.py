"""A task's sandbox, as the API and the command line show it."""

from typing import Literal

from webapp.api.schemas import Shape
from webapp.threads.models import Thread
from webapp.threads.sandboxes import state_of


class Sandbox(Shape):
    state: Literal["none", "opening", "open"]
    reason: str
    """With `none`, why the last sandbox ended or did not open. Otherwise empty."""


def sandbox_of(thread: Thread) -> Sandbox:
    return Sandbox(**state_of(thread)._asdict())
