"""Publishes a task's changes, and manages a repository's settings for publishing."""

from typing import Annotated
from uuid import UUID

from django.forms import model_to_dict
from ninja import Router
from pydantic import Field

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest
from webapp.accounts.models import Role
from webapp.api import bodies, present, schemas
from webapp.api.access import (
    perform,
    perform_with_model,
    readable,
    repository_for,
)
from webapp.api.actions import named_model
from webapp.api.forms import as_typed, require_valid
from webapp.pulls import actions
from webapp.pulls.forms import RIVAL_FIELDS, WorkflowForm
from webapp.pulls.models import Workflow, workflow_of

router = Router(tags=["Publishing"])


@router.get("/tasks/{uuid:task_id}/publication", response=schemas.Publication)
def get_publication(request: SignedInRequest, task_id: UUID) -> schemas.Publication:
    """Returns the state of the task's checks, branch, pull request and CI."""
    return present.publication(readable(request, task_id))


@router.post("/tasks/{uuid:task_id}/publish", response=schemas.Task)
def publish_task(
    request: SignedInRequest, task_id: UUID, body: bodies.Publish | None = None
) -> schemas.Task:
    """Queues a turn that runs the checks, pushes, and on a forge opens a pull request."""
    return perform(request, task_id, actions.publish, body.approve if body else "")


@router.post("/tasks/{uuid:task_id}/check", response=schemas.Task)
def run_checks(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Queues a turn that runs the checks again. It neither asks the agent nor pushes."""
    return perform(request, task_id, actions.run_checks)


@router.post("/tasks/{uuid:task_id}/update-from-base", response=schemas.Task)
def update_from_base(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Queues a turn that merges the base branch. Conflicts go to the agent."""
    return perform(request, task_id, actions.update_from_base)


@router.post("/tasks/{uuid:task_id}/fix-ci", response=schemas.Task, summary="Fix CI")
def fix_ci(
    request: SignedInRequest, task_id: UUID, body: bodies.ModelChoice | None = None
) -> schemas.Task:
    """Hands the logs of the pull request's failed jobs to the agent."""
    return perform_with_model(request, task_id, actions.fix_ci, body)


class Settings(schemas.Shape):
    """A repository's publishing settings. Only `protected_paths` applies without a forge."""

    protected_paths: str
    """One a line, as in .gitignore. A change to these waits for a person."""
    label: str
    """The label that starts a task when it is put on an issue."""
    model: schemas.Named | None
    """The model for tasks from issues. Null means the team's newest."""
    other_models: list[schemas.Named]
    """Each makes a further attempt at every issue. Treadle then picks one."""
    publish_issues: bool
    """Tasks from issues publish by themselves."""
    review_pulls: bool
    """A writer's pull request is reviewed when it is opened or made ready."""
    ci_fixes: int
    """How often failed CI goes to the agent by itself, for each pull request."""
    runs_per_issue: int
    """The most requests a day on one issue or pull request."""
    poll_seconds: int


class SettingsChange(bodies.Body):
    """Fields that are left out keep their values."""

    protected_paths: bodies.Text | None = None
    label: bodies.Text | None = None
    model: bodies.Number | bodies.Text | None = None
    """An id or a name. Null is the team's newest."""
    other_models: (
        Annotated[list[bodies.Number | bodies.Text], Field(max_length=bodies.MAX_ATTEMPTS - 1)]
        | None
    ) = None
    """Ids or names, one for each further attempt."""
    publish_issues: bool | None = None
    review_pulls: bool | None = None
    ci_fixes: int | None = None
    runs_per_issue: int | None = None
    poll_seconds: int | None = None


@router.get("/repositories/{int:repository_id}/publishing", response=Settings)
def get_publishing_settings(request: SignedInRequest, repository_id: int) -> Workflow:
    """Returns a repository's publishing settings. For admins."""
    return workflow_of(repository_for(request, repository_id, Role.ADMIN))


@router.patch("/repositories/{int:repository_id}/publishing", response=Settings)
def change_publishing_settings(
    request: SignedInRequest, repository_id: int, body: SettingsChange
) -> Workflow:
    """Changes a repository's publishing settings. For admins."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    workflow, changes = workflow_of(repository), body.model_dump(exclude_none=True)
    if "model" in body.model_fields_set:
        model = named_model(repository.team, body.model)
        changes["model"] = model and model.pk
    others = [named_model(repository.team, each) for each in body.other_models or []]
    rivals = dict(zip(RIVAL_FIELDS, (each.pk for each in others if each), strict=False))
    stored = model_to_dict(workflow, exclude=["rivals"])
    form = WorkflowForm(as_typed(stored | changes | rivals | {"other_models": ""}), workflow)
    known = {*form.fields, "other_models"} if repository.connection_id else {*form.fields}
    if unused := changes.keys() - known:
        raise TreadleError(f"Only a repository on a connected forge has `{min(unused)}`.")
    if "model" not in changes:  # The stored one may have been retired.
        form.fields.pop("model", None)
    for name in RIVAL_FIELDS if body.other_models is None else []:
        form.fields.pop(name, None)
    require_valid(form)
    actions.save_workflow(request.user, workflow, form.changed_columns)
    return workflow
