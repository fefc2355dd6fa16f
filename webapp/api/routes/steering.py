"""Sends messages, approvals and other instructions to a task's agent."""

from functools import partial
from uuid import UUID

from ninja import Router

from webapp.accounts.access import SignedInRequest
from webapp.api import bodies, schemas
from webapp.api.access import (
    current_task,
    perform,
    perform_on_task,
    perform_with_model,
    writable,
    writable_task,
)
from webapp.api.actions import follow_up, named_model, stop
from webapp.threads import actions
from webapp.threads.models import names_all_attempts

router = Router(tags=["Steering"])


@router.post("/tasks/{uuid:task_id}/messages", response=schemas.Task)
def send_message(request: SignedInRequest, task_id: UUID, body: bodies.Message) -> schemas.Task:
    """Sends a message, which starts a turn. In a running turn, the agent reads it next step."""
    return perform(request, task_id, follow_up, body)


@router.post("/tasks/{uuid:task_id}/stop", response=schemas.Task)
def stop_turn(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Stops the turn, keeping its work. The task is `cancelled` once its worker has saved that.

    A task's id stops all its attempts, and an attempt's id only that one.
    """
    return perform_on_task(request, task_id, partial(stop, named=task_id))


@router.post("/tasks/{uuid:task_id}/retry", response=schemas.Task)
def retry_turn(
    request: SignedInRequest, task_id: UUID, body: bodies.ModelChoice | None = None
) -> schemas.Task:
    """Continues a failed or stopped turn. It does nothing to any other task.

    Before a pick, a task's id continues each such attempt with its own model.
    """
    if names_all_attempts(task_id, writable_task(request, task_id)) and not (body and body.model):
        return perform_on_task(request, task_id, actions.retry_task)
    return perform_with_model(request, task_id, actions.retry_turn, body)


@router.post("/tasks/{uuid:task_id}/approvals", response=schemas.Task)
def answer_question(request: SignedInRequest, task_id: UUID, body: bodies.Verdict) -> schemas.Task:
    """Allows or denies what a `waiting` task asks for. Allowing continues a `paused` task."""
    return perform(request, task_id, actions.decide, body.key, body.decision, body.message)


@router.patch("/tasks/{uuid:task_id}/rules", response=schemas.Task)
def change_rules(request: SignedInRequest, task_id: UUID, body: bodies.RulesChange) -> schemas.Task:
    """Changes the task's rules from the next step on, or web search and effort next turn."""
    changes = body.model_dump(exclude_none=True)
    return perform(request, task_id, partial(actions.change_rules, **changes))


@router.post("/tasks/{uuid:task_id}/grants", response=schemas.Task)
def allow_host(request: SignedInRequest, task_id: UUID, body: bodies.Host) -> schemas.Task:
    """Lets this task reach a host. If its turn has ended, it continues, using `model`."""
    thread = writable(request, task_id)
    model = named_model(thread.team, body.model, thread)
    actions.allow_host(request.user, thread, body.host, model, for_repository=body.for_repository)
    return current_task(request, task_id)


@router.delete("/tasks/{uuid:task_id}/grants", response=schemas.Task)
def revoke_grants(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Takes back the hosts and commands that were allowed for this task."""
    return perform(request, task_id, partial(actions.change_rules, hosts=(), trusted=()))


@router.post("/tasks/{uuid:task_id}/carry-out", response=schemas.Task)
def carry_out_plan(
    request: SignedInRequest, task_id: UUID, body: bodies.ModelChoice | None = None
) -> schemas.Task:
    """Lets a task in `plan` mode write, and tells it to follow its plan."""
    return perform_with_model(request, task_id, actions.carry_out_plan, body)


@router.post("/tasks/{uuid:task_id}/compact", response=schemas.Task)
def compact_context(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Compacts the task's context now, or at the next step if a turn is running."""
    return perform(request, task_id, actions.compact_thread)
