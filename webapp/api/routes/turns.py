"""Lists a task's turns and model requests. They hold no content, so they outlive erasure."""

from datetime import datetime
from uuid import UUID

from ninja import Query, Router

from webapp.accounts.access import SignedInRequest
from webapp.api import schemas
from webapp.api.access import one_thread
from webapp.api.paging import Paging, page_of
from webapp.oversight.review.model_requests import steps_of

router = Router(tags=["Turns"])


class Turn(schemas.Shape):
    id: int
    job: str
    """`agent`, `compact`, `check`, `publish`, `update`, or `edit` for changes between turns."""
    started_by: str
    created_at: datetime
    ended_at: datetime | None
    outcome: schemas.Status | None
    last_event: int | None
    """The number of its `turn_ended` event, from which a fork can start."""


class Step(schemas.Usage):
    number: int
    """Counts the task's requests from 1. An admin can download the request by it."""
    turn_id: int
    model: schemas.Named
    created_at: datetime
    seconds: float
    cost: schemas.Dollars
    cause: str
    """Why this request does not extend the previous one. Empty if it does."""
    cut_short: bool
    """The reply stopped before its end. It was paid for, and none of it was run."""


@router.get("/tasks/{uuid:task_id}/turns", response=schemas.Page[Turn])
def list_turns(
    request: SignedInRequest, task_id: UUID, paging: Query[Paging]
) -> schemas.Page[Turn]:
    """Lists a task's turns, oldest first."""
    thread = one_thread(request, task_id)
    rows, cursor = page_of(thread.turns.select_related("started_by"), paging, "id")
    items = [
        Turn(
            id=each.pk,
            job=each.job,
            started_by=each.started_by.display_name,
            created_at=each.created_at,
            ended_at=each.ended_at,
            outcome=each.outcome or None,
            last_event=each.last_event or None,
        )
        for each in rows
    ]
    return schemas.Page[Turn](items=items, next=cursor)


@router.get("/tasks/{uuid:task_id}/steps", response=schemas.Page[Step])
def list_steps(
    request: SignedInRequest, task_id: UUID, paging: Query[Paging]
) -> schemas.Page[Step]:
    """Lists the requests that the model answered, oldest first."""
    thread = one_thread(request, task_id)
    steps = steps_of(thread)
    rows, cursor = page_of(steps, paging, "id")
    before = steps.filter(pk__lt=rows[0].pk).count() if rows else 0
    fields = [name for name in Step.model_fields if name != "number"]
    items = [
        Step(number=number, **{name: getattr(row, name) for name in fields})
        for number, row in enumerate(rows, before + 1)
    ]
    return schemas.Page[Step](items=items, next=cursor)
