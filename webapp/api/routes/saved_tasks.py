"""Saves tasks, runs them, and sets their schedules and incoming webhooks."""

from uuid import UUID

from ninja import Query, Router, Status

from webapp.accounts.access import SignedInRequest, current_team
from webapp.api import saved_tasks
from webapp.api.paging import Paging, page_of
from webapp.api.saved_task_bodies import NewIncomingWebhook, NewSavedTask, RunOrder, SavedTaskChange
from webapp.api.saved_tasks import find
from webapp.api.schemas import Page
from webapp.saved_tasks import actions, present
from webapp.saved_tasks.models import visible_saved_tasks
from webapp.saved_tasks.schemas import IncomingWebhook, RunInfo, SavedTaskInfo, Started, Starter
from webapp.saved_tasks.starters import STARTERS

router = Router(tags=["Saved tasks"])
ONE = "/saved-tasks/{uuid:saved_id}"


@router.get("/saved-tasks", response=Page[SavedTaskInfo])
def list_saved_tasks(request: SignedInRequest, paging: Query[Paging]) -> Page[SavedTaskInfo]:
    """Lists saved tasks, newest first."""
    found = visible_saved_tasks(request.user).filter(team=current_team(request.user))
    rows, cursor = page_of(found, paging, "-created_at", "-id")
    return Page[SavedTaskInfo](items=list(map(present.saved_task_info, rows)), next=cursor)


@router.get("/saved-tasks/starters", response=Page[Starter])
def list_starters(request: SignedInRequest) -> Page[Starter]:
    """Lists the saved tasks that Treadle offers to start from."""
    return Page[Starter](items=list(STARTERS.values()), next=None)


@router.post("/saved-tasks", response={201: SavedTaskInfo})
def create_saved_task(request: SignedInRequest, body: NewSavedTask) -> Status[SavedTaskInfo]:
    return Status(201, saved_tasks.create(request.user, body))


@router.get(ONE, response=SavedTaskInfo)
def get_saved_task(request: SignedInRequest, saved_id: UUID) -> SavedTaskInfo:
    return present.saved_task_info(find(request.user, saved_id))


@router.patch(ONE, response=SavedTaskInfo)
def change_saved_task(
    request: SignedInRequest, saved_id: UUID, body: SavedTaskChange
) -> SavedTaskInfo:
    """Changes it, and makes you its owner."""
    return saved_tasks.change(request.user, saved_id, body)


@router.delete(ONE, response={204: None})
def delete_saved_task(request: SignedInRequest, saved_id: UUID) -> Status[None]:
    """Deletes it. The tasks that it has started stay."""
    actions.delete(request.user, find(request.user, saved_id))
    return Status(204, None)


@router.get(f"{ONE}/runs", response=Page[RunInfo])
def list_runs(request: SignedInRequest, saved_id: UUID, paging: Query[Paging]) -> Page[RunInfo]:
    """Lists its runs, newest first, with those that were skipped."""
    found = present.visible_runs(request.user, find(request.user, saved_id))
    rows, cursor = page_of(found, paging, "-id")
    return Page[RunInfo](items=present.run_infos(rows), next=cursor)


@router.post(f"{ONE}/runs", response=Started)
def run_saved_task(
    request: SignedInRequest, saved_id: UUID, body: RunOrder | None = None
) -> Started:
    """Starts it now, as you. Each repository's run says whether its task has started."""
    return saved_tasks.run(request.user, saved_id, body or RunOrder())


@router.post(f"{ONE}/pause", response=SavedTaskInfo)
def pause_saved_task(request: SignedInRequest, saved_id: UUID) -> SavedTaskInfo:
    actions.pause(request.user, find(request.user, saved_id))
    return get_saved_task(request, saved_id)


@router.post(f"{ONE}/resume", response=SavedTaskInfo)
def resume_saved_task(request: SignedInRequest, saved_id: UUID) -> SavedTaskInfo:
    """Resumes it in all its repositories, and makes you its owner."""
    actions.resume(request.user, find(request.user, saved_id))
    return get_saved_task(request, saved_id)


@router.post(f"{ONE}/webhook", response=IncomingWebhook)
def set_incoming_webhook(
    request: SignedInRequest, saved_id: UUID, body: NewIncomingWebhook | None = None
) -> IncomingWebhook:
    """Turns its webhook on or replaces the secret, and makes you its owner."""
    return saved_tasks.set_webhook(request.user, saved_id, body or NewIncomingWebhook())


@router.delete(f"{ONE}/webhook", response={204: None})
def remove_incoming_webhook(request: SignedInRequest, saved_id: UUID) -> Status[None]:
    actions.remove_webhook(request.user, find(request.user, saved_id))
    return Status(204, None)
