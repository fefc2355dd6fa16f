"""A task's numbered events."""

from pydantic import Field

from agent_worker.events import Event
from webapp.api.schemas.base import Shape


class NumberedEvent(Shape):
    number: int
    event: Event = Field(discriminator="type")


class Events(Shape):
    items: list[NumberedEvent]
    after: int
    """Pass this as `after` to go on."""
    more: bool
