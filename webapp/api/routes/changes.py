"""A task's changes, and their way to a pull request."""

from uuid import UUID

from django.http import HttpResponse
from ninja import Router

from webapp.accounts.access import SignedInRequest
from webapp.api import bodies, present, schemas
from webapp.api.access import as_it_is_now, readable, writable
from webapp.api.actions import take_patch
from webapp.api.routes.transcript import answers_with
from webapp.pulls import actions
from webapp.threads.models import visible_threads

router = Router(tags=["Changes"])


@router.get("/tasks/{uuid:task_id}/diff", openapi_extra=answers_with("text/x-diff"))
def get_diff(request: SignedInRequest, task_id: UUID) -> HttpResponse:
    """All that differs from the `base_commit`, fit for `git apply`. Each download is audited."""
    thread = visible_threads(request.user).get(pk=task_id)
    return HttpResponse(take_patch(request.user, thread), "text/x-diff")


@router.get("/tasks/{uuid:task_id}/publication", response=schemas.Publication)
def get_publication(request: SignedInRequest, task_id: UUID) -> schemas.Publication:
    """The task's checks, branch, pull request and CI."""
    return present.publication(readable(request, task_id))


@router.post("/tasks/{uuid:task_id}/publish", response=schemas.Task)
def publish_task(
    request: SignedInRequest, task_id: UUID, body: bodies.Publish | None = None
) -> schemas.Task:
    """Queues a turn that runs the checks, pushes, and on a forge opens a pull request."""
    actions.publish(request.user, writable(request, task_id), body.approve if body else "")
    return as_it_is_now(request, task_id)


@router.post("/tasks/{uuid:task_id}/update-from-base", response=schemas.Task)
def update_from_base(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Queues a turn that merges the base branch. Conflicts go to the agent."""
    actions.update_from_base(request.user, writable(request, task_id))
    return as_it_is_now(request, task_id)


@router.post("/tasks/{uuid:task_id}/fix-ci", response=schemas.Task, summary="Fix CI")
def fix_ci(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Hands the logs of the pull request's failed jobs to the agent."""
    actions.fix_ci(request.user, writable(request, task_id))
    return as_it_is_now(request, task_id)
