"""What a task is likely to cost."""

from webapp.api.schemas.base import Dollars, Named, Shape


class AttemptEstimate(Shape):
    model: Named
    typical: Dollars | None
    """The median of similar earlier tasks, at today's prices. Null if it is not known."""
    low: Dollars | None
    high: Dollars | None
    """Eight of ten of those tasks lie between `low` and `high`."""
    basis: str
    """What it is worked out from, or why it is not known."""


class Estimate(Shape):
    attempts: list[AttemptEstimate]
    typical: Dollars | None
    """For all the attempts together. Null if that of any one is not known."""
    summary: str
    """All of this in words."""
