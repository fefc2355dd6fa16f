"""Tasks as an admin reviews them, with their flags, notes and verdicts."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from webapp.api.bodies import MAX_NUMBER, Body, Number, Text
from webapp.api.schemas.base import Dollars, Named, Shape
from webapp.api.schemas.tasks import Outcome, Status, Usage

ReviewState = Literal["open", "escalated", "approved"]


class OversightTask(Shape):
    id: UUID
    """Each of a task's attempts is reviewed by itself, under its own id."""
    task: UUID
    attempt: int | None
    url: str
    """The address of its page in Oversight."""
    title: str
    person: Named
    repository: Named
    model: Named
    status: Status
    outcome: Outcome
    usage: Usage
    cost: Dollars
    zdr: bool
    created_at: datetime
    erased_at: datetime | None
    flags: list[str]
    """The rules that have flagged it."""
    state: ReviewState | None
    """Its place in the queue. Null if it has had no flag and no verdict."""
    state_since: datetime | None
    decided_by: str | None


class SearchMatch(Shape):
    event: int
    kind: str
    text: str


class FoundTask(OversightTask):
    matches: list[SearchMatch]
    """With `q`: up to three passages."""
    more_matches: int


class RaisedFlag(Shape):
    rule: str
    event: int
    detail: str
    approved: bool


class ReviewNote(Shape):
    id: int
    event: int | None
    author: str
    text: str
    created_at: datetime


class OversightDetail(OversightTask):
    """An erased task has no `raised_flags` and no `notes`."""

    raised_flags: list[RaisedFlag]
    flags_raised: int
    """How many flags it has ever had. Pass it as `flags_seen` to approve."""
    notes: list[ReviewNote]


class OversightVerdict(Body):
    verdict: Literal["approved", "escalated"]
    flags_seen: Annotated[int, Field(ge=0, le=MAX_NUMBER)] = 0
    """The `flags_raised` that you read. Approval is refused if there has been a flag since."""


class NewNote(Body):
    text: Text
    event: Number | None = None
    """The number of the event that it is about. By default it is about the whole task."""
