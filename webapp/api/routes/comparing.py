"""Compares a task's attempts."""

from uuid import UUID

from ninja import Router

from webapp.accounts.access import SignedInRequest
from webapp.api.access import writable_task
from webapp.comparisons import actions
from webapp.comparisons.schemas import Comparison
from webapp.threads.models import find_thread

router = Router(tags=["Tasks"])


@router.get("/tasks/{uuid:task_id}/comparison", response=Comparison)
def get_comparison(request: SignedInRequest, task_id: UUID) -> Comparison:
    """Returns each attempt's proof, size, cost and time, and their ranking once all have ended."""
    return actions.read_comparison(request.user, find_thread(request.user, task_id))


@router.post("/tasks/{uuid:task_id}/compare", response=Comparison)
def compare_attempts(request: SignedInRequest, task_id: UUID) -> Comparison:
    """Compares the attempts again, as after a stop or a failure. Treadle then picks none."""
    actions.compare_again(request.user, writable_task(request, task_id))
    return get_comparison(request, task_id)
