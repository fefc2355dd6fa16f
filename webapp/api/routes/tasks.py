"""Creates, lists, archives and erases tasks."""

from functools import reduce
from operator import or_
from typing import Annotated
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from ninja import Header, Query, Router, Status
from pydantic import Field

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, current_team
from webapp.api import bodies, present, present_attempts, schemas
from webapp.api.access import current_task, perform_on_task, writable, writable_task
from webapp.api.actions import by_prefix, estimate_task, pick_attempt, start_task
from webapp.api.idempotency import start_once
from webapp.api.paging import Paging, page_of
from webapp.oversight.search.task_search import search_tasks
from webapp.threads.actions import erasing, retention, zdr
from webapp.threads.actions.forking import fork_thread
from webapp.threads.models import Job, Thread, find_thread, visible_threads, with_outcome
from webapp.threads.read_audit import note_reading_task
from webapp.threads.retention.policy import why_not_erase

router = Router(tags=["Tasks"])


class TaskFilter(Paging):
    repository: bodies.Number | None = None
    status: schemas.Status | None = None
    outcome: schemas.Outcome | None = None
    archived: bool | None = Field(None, description="By default both kinds.")
    mine: bool = Field(False, description="Only those that you started.")
    q: bodies.Text = Field("", max_length=200, description="Words, as in the list's search box.")
    id_prefix: str = Field("", pattern=r"^[0-9a-f-]{0,36}$")
    results: bool = Field(
        False, description="Fill in `answer`, `seen`, `error`, `question` and `checks.results`."
    )


@router.get("/tasks", response=schemas.Page[schemas.Task])
def list_tasks(request: SignedInRequest, wanted: Query[TaskFilter]) -> schemas.Page[schemas.Task]:
    """Lists tasks, newest first. With `results`, an admin's reading of others' tasks is audited."""
    user, team = request.user, current_team(request.user)
    conditions = {
        "team": team,
        "repository": wanted.repository,
        "archived_at__isnull": None if wanted.archived is None else not wanted.archived,
        "created_by": user if wanted.mine else None,
    }
    found = visible_threads(user).filter(**{k: v for k, v in conditions.items() if v is not None})
    found = by_prefix(found, wanted.id_prefix)
    if wanted.status:
        found = _standing(found, Q(status=wanted.status), Q(race__status=wanted.status))
    if wanted.outcome:
        own = reduce(or_, with_outcome(wanted.outcome))
        found = _standing(found, own, Q(race__outcome=wanted.outcome))
    if words := wanted.q.strip():
        found = found.filter(pk__in=search_tasks(found.select_related(None), team.pk, words))
    rows, cursor = page_of(found, wanted, "-created_at", "-id")
    for thread in rows if wanted.results else []:
        note_reading_task(user, thread)
    items = [present.listed(each, wanted.id_prefix, results=wanted.results) for each in rows]
    return schemas.Page[schemas.Task](items=items, next=cursor)


def _standing(threads: QuerySet[Thread], own: Q, of_race: Q) -> QuerySet[Thread]:
    """Filters by a thread's own state, or before a pick by that of its whole task.

    The few such tasks are looked up first, as a join would keep the state's index from being used.
    """
    undecided = threads.filter(of_race, listed=True, unpicked=True).values_list("pk", flat=True)
    return threads.filter((own & Q(unpicked=False)) | Q(pk__in=list(undecided)))


@router.post("/tasks", response={201: schemas.Task, 200: schemas.Task})
def create_task(
    request: SignedInRequest,
    body: bodies.NewTask,
    key: Annotated[
        str | None, Header(alias="Idempotency-Key", min_length=1, max_length=255)
    ] = None,
) -> Status[schemas.Task]:
    """Creates a task, on an issue or pull request if the prompt's first line has its address.

    Repeating an `Idempotency-Key` with the same body answers 200 with the task that it created.
    With another body it answers 409.
    """
    user = request.user
    thread, made = start_once(user, key, body) if key else (start_task(user, body), True)
    return Status(201 if made else 200, current_task(request, thread.task_id))


@router.post("/tasks/estimate", response=schemas.Estimate)
def estimate_cost(request: SignedInRequest, body: bodies.NewTask) -> schemas.Estimate:
    """Estimates what the task with this body would cost, from earlier tasks. It starts nothing."""
    return present_attempts.estimate(estimate_task(request.user, body))


@router.get("/tasks/{uuid:task_id}", response=schemas.Task)
def get_task(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Returns a task. An erased task has only what its receipt keeps."""
    return current_task(request, task_id)


@router.post("/tasks/{uuid:task_id}/pick", response=schemas.Task)
def pick(request: SignedInRequest, task_id: UUID, body: bodies.Pick | None = None) -> schemas.Task:
    """Picks one of a task's attempts for good, stops the others, and returns the whole task."""
    thread = writable_task(request, task_id)
    pick_attempt(request.user, thread, task_id, body.attempt if body else None)
    return current_task(request, thread.task_id)


@router.post("/tasks/{uuid:task_id}/fork", response={201: schemas.Task})
def fork_task(
    request: SignedInRequest, task_id: UUID, body: bodies.Fork | None = None
) -> Status[schemas.Task]:
    """Creates a task that begins as a copy of this one at the end of a turn."""
    thread = writable(request, task_id)
    ended = thread.turns.exclude(ended_at=None).exclude(job=Job.EDIT, window=0).order_by("pk")
    if body and body.event:
        ended = ended.filter(last_event=body.event)
    if (turn := ended.last()) is None:
        raise TreadleError("No turn has ended there. Name the number of a turn_ended event.")
    return Status(201, current_task(request, fork_thread(request.user, thread, turn.last_event).pk))


@router.post("/tasks/{uuid:task_id}/archive", response=schemas.Task)
def archive_task(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Archives a task. If the task has `erased_on_close`, this erases it."""
    return perform_on_task(request, task_id, retention.archive_thread)


@router.post("/tasks/{uuid:task_id}/unarchive", response=schemas.Task)
def unarchive_task(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    return perform_on_task(request, task_id, retention.unarchive_thread)


@router.post("/tasks/{uuid:task_id}/keep", response=schemas.Task)
def keep_task(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Resets the task's idle time, which postpones its erasure."""
    return perform_on_task(request, task_id, retention.keep_thread)


@router.post("/tasks/{uuid:task_id}/zdr", response=schemas.Task, summary="Turn on ZDR")
def turn_on_zdr(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Turns on zero data retention for the task. It cannot be turned off."""
    return perform_on_task(request, task_id, zdr.turn_on_zdr)


@router.post("/tasks/{uuid:task_id}/erase", response=schemas.Task)
def erase_task(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Permanently erases the task's messages, files, workspaces and key. Its `receipt` stays."""
    thread = find_thread(request.user, task_id)
    if reason := why_not_erase(request.user, thread):
        raise PermissionDenied(reason)
    erasing.erase_thread(request.user, thread)
    return current_task(request, task_id)
