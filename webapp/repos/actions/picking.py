"""Attaches repositories through a forge's connection."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, User
from webapp.forges.actions import refresh_account
from webapp.forges.models import Connection
from webapp.forges.protocol import ForgeError, Hook, Repo
from webapp.lib.db.connections import release_connection
from webapp.repos.actions.repositories import (
    detach_repository,
    entry_for,
    inspect_repository,
    store_attached,
)
from webapp.repos.models import Repository

NO_PUBLIC_URL = "TREADLE_PUBLIC_URL is not set, so the forge has no address to call."


def attach_from_forge(user: User, connection: Connection, name: str) -> Repository:
    """Attaches a forge's repository, or connects one attached by URL. Raises TreadleError.

    `has_hook` tells whether its webhook could be registered.
    """
    repository = attach_without_hook(user, connection, name)
    register_hook(user, repository)
    return repository


def attach_without_hook(user: User, connection: Connection, name: str) -> Repository:
    require(user, connection.team, Role.ADMIN)
    if connection.awaits_installation:  # Someone else may have installed it.
        refresh_account(connection)
    release_connection()
    repo = connection.forge().repository(name.strip().strip("/").removesuffix(".git"))
    repository = _known(connection, repo) or Repository(team=connection.team)
    if repository.detached or repository.connection_id != connection.pk:
        repository.connected_at, repository.has_hook = timezone.now(), False
    repository.connection, repository.forge_id = connection, repo.id
    repository.name, repository.url = repo.name, repo.clone_url
    repository.username = repository.token = ""
    repository.ssh_private_key = repository.ssh_public_key = ""
    repository.detached, repository.trusted = False, not connection.guarded
    repository.remote().listing(timeout=30)  # Nothing is saved unless git can read it too.
    repository = store_attached(repository)
    audit(user, connection.team, "repository.attached", repository.name, forge=connection.url)
    inspect_repository(user, repository)
    return repository


def register_hook(user: User, repository: Repository) -> str:
    """Registers the repository's webhook. Returns why that failed, or an empty string."""
    require(user, repository.team, Role.ADMIN)
    problem = NO_PUBLIC_URL
    if settings.PUBLIC_URL and repository.connection:
        url = settings.PUBLIC_URL + repository.connection.hook_path
        release_connection()
        try:
            repository.forge().register_hook(repository.name, url)
            problem = ""
        except ForgeError as error:
            problem = str(error)
    repository.has_hook = not problem
    repository.save(update_fields=["has_hook"])
    return problem


def hooked_repository(connection: Connection, hook: Hook) -> Repository | None:
    """Finds the attached repository that a delivery is about, and records any rename."""
    attached = connection.repositories.filter(detached=False)
    repository = attached.filter(forge_id=hook.repo_id).first() if hook.repo_id else None
    if repository and repository.name != hook.repo:
        repo = connection.forge().repository(hook.repo)
        taken = connection.team.repositories.filter(url=repo.clone_url).exclude(pk=repository.pk)
        if repo.id == repository.forge_id and not taken.exists():
            repository.name, repository.url = repo.name, repo.clone_url
            repository.save(update_fields=["name", "url"])
    return repository


@transaction.atomic
def remove_connection(user: User, connection: Connection) -> None:
    """Deletes the connection with its credentials and links, and detaches its repositories."""
    require(user, connection.team, Role.ADMIN)
    for repository in connection.repositories.filter(detached=False):
        detach_repository(user, repository)
    audit(user, connection.team, "forge.removed", connection.url, account=connection.account_login)
    connection.delete()


def _known(connection: Connection, repo: Repo) -> Repository | None:
    team = connection.team
    picked = Repository(team=team, connection=connection, name=repo.name, url=repo.clone_url)
    # The entry that has the address comes first, since no other could take that address.
    return (
        team.repositories.filter(url=repo.clone_url).first()
        or entry_for(picked)
        or connection.repositories.filter(forge_id=repo.id).first()
    )
