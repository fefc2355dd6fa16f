"""A repository's environment, for admins. Secrets can be set but never read."""

from typing import Literal

from django.db import transaction
from ninja import Router, Status

from agent_worker.environment.definition import Service
from webapp.accounts.access import SignedInRequest
from webapp.accounts.models import Role
from webapp.api import bodies, schemas
from webapp.api.access import current_task, repository_for
from webapp.api.forms import as_typed, require_valid
from webapp.environments import actions, models
from webapp.environments.forms import EnvironmentForm, as_form_values
from webapp.environments.overview import overview_of
from webapp.environments.report import Overview
from webapp.repos.models import Repository
from webapp.threads.actions import try_environment as start_trial

router = Router(tags=["Environments"])

Network = Literal["off", "list", "open"]
PATH = "/repositories/{int:repository_id}/environment"
PAIRS = ("variables", "secrets", "agent_secrets")


class Scripts(schemas.Shape):
    setup_script: str
    """Bash, run once and cached."""
    checks: str
    """One command a line."""
    resume_script: str
    """Bash, run whenever a sandbox starts."""
    variables: dict[str, str]
    services: list[Service]
    runtimes: dict[str, str]
    """The version wanted of each language or tool. An empty one means any."""


class Environment(Scripts):
    """What admins have saved. With no scripts or checks, the automatic setup supplies them."""

    check_rounds: int
    """How often in a turn a failed check goes back to the agent."""
    dev_server: str
    """Bash that serves `pages`."""
    pages: str
    """The pages of which Treadle takes screenshots, one a line."""
    image: str
    secrets: list[str]
    """The names of the secrets that only the setup script gets."""
    agent_secrets: list[str]
    """The names of the secrets that the agent gets too."""
    setup_network: Network
    setup_hosts: list[str]
    agent_network: Network
    agent_hosts: list[str]
    cache_days: int
    contacted_hosts: list[str]
    """The hosts that the latest setup contacted."""


class EnvironmentChange(bodies.Body):
    """Fields that are left out keep their values, as do unnamed variables and secrets."""

    setup_script: bodies.Text | None = None
    resume_script: bodies.Text | None = None
    checks: bodies.Text | None = None
    check_rounds: int | None = None
    dev_server: bodies.Text | None = None
    pages: bodies.Text | None = None
    image: bodies.Text | None = None
    variables: bodies.PairsChange = {}
    secrets: bodies.PairsChange = {}
    agent_secrets: bodies.PairsChange = {}
    setup_network: Network | None = None
    setup_hosts: list[bodies.Text] | None = None
    agent_network: Network | None = None
    agent_hosts: list[bodies.Text] | None = None
    cache_days: int | None = None
    services: list[Service] | None = None
    runtimes: dict[bodies.Text, bodies.Text] | None = None


def _find(request: SignedInRequest, repository_id: int) -> models.Environment:
    return models.environment_of(repository_for(request, repository_id, Role.ADMIN))


def _values(row: models.Environment) -> dict[str, object]:
    return {name: getattr(row, name) for name in EnvironmentChange.model_fields}


def _shown(row: models.Environment) -> Environment:
    names = {"secrets": sorted(row.secrets), "agent_secrets": sorted(row.agent_secrets)}
    return Environment(**_values(row) | names, contacted_hosts=actions.contacted_hosts(row))


@router.get(PATH, response=Environment)
def get_environment(request: SignedInRequest, repository_id: int) -> Environment:
    return _shown(_find(request, repository_id))


@router.patch(PATH, response=Environment)
def change_environment(
    request: SignedInRequest, repository_id: int, body: EnvironmentChange
) -> Environment:
    """Changes the environment. Tasks use it from their next turn."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    with transaction.atomic():  # Or one of two secrets set at once could be lost.
        row = models.environment_of(Repository.objects.select_for_update().get(pk=repository.pk))
        values = _values(row) | body.model_dump(exclude_none=True)
        for name in PAIRS:
            merged = getattr(row, name) | getattr(body, name)
            values[name] = {key: value for key, value in merged.items() if value is not None}
        shown = as_form_values(values)
        typed = as_typed(values | shown | {"variables": values["variables"]})
        typed.setlist("services", shown["services"])
        require_valid(form := EnvironmentForm(typed, row), *PAIRS)
        actions.save_environment(request.user, form.fill())
    return _shown(row)


@router.post(f"{PATH}/suggest", response=Scripts)
def suggest_environment(request: SignedInRequest, repository_id: int) -> Scripts:
    """Suggests scripts from the files on the default branch. Nothing is saved."""
    return Scripts.model_validate(actions.suggest(request.user, _find(request, repository_id)))


@router.get(f"{PATH}/automatic", response=Overview)
def get_automatic_setup(request: SignedInRequest, repository_id: int) -> Overview:
    """Says what Treadle worked out from the default branch, and how its proof went."""
    return overview_of(_find(request, repository_id))


@router.post(f"{PATH}/automatic", response=Overview)
def steer_automatic_setup(
    request: SignedInRequest, repository_id: int, body: bodies.SetupOrder
) -> Overview:
    """Turns the automatic setup on or off, retries it, keeps it, or allows its repair a host."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    actions.steer_automatic_setup(request.user, repository, **body.model_dump())
    return overview_of(models.environment_of(repository))


@router.post(f"{PATH}/try", response={201: schemas.Task})
def try_environment(request: SignedInRequest, repository_id: int) -> Status[schemas.Task]:
    """Starts a task that runs the scripts and the checks, and asks no model."""
    trial = start_trial(request.user, repository_for(request, repository_id, Role.ADMIN))
    return Status(201, current_task(request, trial.pk))


@router.delete(f"{PATH}/cache", response={204: None})
def reset_cache(request: SignedInRequest, repository_id: int) -> Status[None]:
    """Discards the cached setup, so that it runs again for the next task."""
    actions.reset_cache(request.user, _find(request, repository_id))
    return Status(204, None)
