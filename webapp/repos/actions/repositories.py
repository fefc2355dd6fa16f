from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.lib.text import clean_text
from agent_worker.workspace.preflight import preflight
from agent_worker.workspace.remote import AccessDenied, Listing
from agent_worker.workspace.urls import locate
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.lib.db.connections import release_connection
from webapp.repos import signals
from webapp.repos.actions.mcp import forget_sign_in
from webapp.repos.address import Address, kind_of, parse_address
from webapp.repos.identity import other_work_tree
from webapp.repos.models import Repository, require_repository

MAX_SUGGESTED_BRANCHES = 500
_SETTINGS = ("instructions", "toolchains", "zdr", "limited")


def attach_repository(user: User, team: Team, text: str, token: str = "") -> Repository:
    """Attaches the repository, or returns it if it is already attached under any address.

    It is not `ready` until its deploy key has been added.
    """
    require(user, team, Role.ADMIN)
    address = parse_address(text)
    if kind_of(address.url) == "local":
        _check_local_path(user, Path(address.url))
    token = _clean_token(token or address.token) if kind_of(address.url) == "https" else ""
    repository = _entry_at(team, address)
    if not _same_server(repository.url, address.url):
        if token:
            raise TreadleError(
                f"{repository.name} is attached already, as {repository.url}. "
                "To reach it by this address and token, detach it first."
            )
        return repository
    repository.detached = False
    repository.trusted |= user.is_superuser
    if token:
        repository.username, repository.token = address.username, token
    elif repository.ready:
        repository.save(update_fields=["trusted"])
        return repository
    if repository.kind == "ssh" and not repository.ssh_private_key:
        from webapp.lib.ssh_keys import new_key_pair  # Slow to load, and rarely needed.

        repository.ssh_private_key, repository.ssh_public_key = new_key_pair()
    try:
        _run_preflight(repository)
    except AccessDenied:
        if repository.kind != "ssh":
            raise
    repository = store_attached(repository)
    audit(user, team, "repository.attached", repository.name, with_token=bool(token))
    return repository


def entry_for(wanted: Repository) -> Repository | None:
    """Finds the team's entry for a repository. Of several, one that works comes first."""
    same = [each for each in wanted.twins() if not other_work_tree(each.url, wanted.url)]
    return max(same, key=lambda each: (each.ready, each.url == wanted.url), default=None)


@transaction.atomic
def store_attached(repository: Repository) -> Repository:
    """Saves an attached repository, keeping changes that were made in the meantime.

    While the remote was being asked, someone may have attached it or changed its settings.
    """
    team = Team.objects.select_for_update(no_key=True).get(pk=repository.team_id)
    names = [field.attname for field in Repository._meta.fields if not field.primary_key]
    fields = {name: getattr(repository, name) for name in names if name not in _SETTINGS}
    if known := repository if repository.pk else entry_for(repository):
        return team.repositories.update_or_create(pk=known.pk, defaults=fields)[0]
    # Another work tree gets its own entry, which starts with the same restrictions as the rest.
    twins = repository.twins()
    limit = next((each for each in twins if each.limited), None)
    repository.zdr, repository.limited = any(each.zdr for each in twins), limit is not None
    repository.save()
    if limit:
        repository.members.set(limit.members.all())
    return repository


def attach_sample(user: User, team: Team) -> Repository:
    require(user, team, Role.MEMBER)
    fields = {"ready": True, "detached": False, "default_branch": "main", "branches": ["main"]}
    sample, _ = team.repositories.update_or_create(
        url="", name="sample/bill-splitter", defaults=fields
    )
    return sample


def check_repository(user: User, repository: Repository) -> Listing:
    """Asks the remote for its branches. Raises GitError, which names what is wrong."""
    require_repository(user, repository, Role.MEMBER)
    listing = _ask_remote(repository)
    remember_branches(repository, listing)
    return listing


def inspect_repository(user: User, repository: Repository) -> None:
    """Runs the preflight again. Raises GitError if the repository cannot be read."""
    require(user, repository.team, Role.ADMIN)
    _run_preflight(repository)
    repository.save(update_fields=["ready", "default_branch", "branches", "preflight"])


def remember_branches(repository: Repository, listing: Listing) -> None:
    fields = ["ready", "default_branch", "branches"]
    before = [getattr(repository, name) for name in fields]
    _apply_listing(repository, listing)
    if before != [getattr(repository, name) for name in fields]:  # Or all starts queue on its row.
        repository.save(update_fields=fields)


def configure_repository(
    user: User,
    repository: Repository,
    *,
    instructions: str,
    token: str = "",
    toolchains: list[str] | None = None,
) -> None:
    """Saves a repository's settings. An empty token or `toolchains=None` keeps the old value."""
    require(user, repository.team, Role.ADMIN)
    before = {name: getattr(repository, name) for name in ("instructions", "toolchains", "token")}
    repository.instructions = clean_text(instructions)
    if toolchains is not None:
        if not user.is_superuser:
            raise PermissionDenied("Only an instance admin can mount this host's toolchains.")
        repository.toolchains = toolchains
    if token:
        repository.token = _clean_token(token)
        _run_preflight(repository)
    repository.save(update_fields=[*before, "ready", "default_branch", "branches", "preflight"])
    if changed := [name for name, value in before.items() if getattr(repository, name) != value]:
        audit(user, repository.team, "repository.changed", repository.name, changed=changed)


@transaction.atomic
def limit_repository(
    user: User, repository: Repository, *, limited: bool, members: Iterable[User]
) -> None:
    """Sets who may use the repository. The list of members is kept while the limit is off."""
    require(user, repository.team, Role.ADMIN)
    people = set(members)
    if repository.team.memberships.filter(user__in=people).count() != len(people):
        raise TreadleError("A repository can be limited only to people of its team.")
    if limited != repository.limited or people != set(repository.members.all()):
        repository.limited = limited
        repository.save(update_fields=["limited"])
        repository.members.set(people)
        emails = sorted(person.email for person in people)
        action = "repository.access_changed"
        audit(user, repository.team, action, repository.name, limited=limited, members=emails)


@transaction.atomic
def detach_repository(user: User, repository: Repository) -> None:
    """Detaches the repository and deletes its credentials and secrets. Its tasks stay readable."""
    require(user, repository.team, Role.ADMIN)
    _forget_access(repository)
    repository.detached, repository.ready = True, False
    repository.connection, repository.forge_id, repository.has_hook = None, "", False
    repository.save()
    for server in repository.mcp_servers.all():
        forget_sign_in(user, server)
        server.delete()
    signals.detached.send(Repository, repository=repository)
    audit(user, repository.team, "repository.detached", repository.name)


def _entry_at(team: Team, address: Address) -> Repository:
    """Finds or makes the entry. One that is not in use moves to this address."""
    typed = Repository(team=team, url=address.url, name=address.name)
    repository = entry_for(typed) or typed
    if not repository.ready and repository.connection_id is None:
        if not _same_server(repository.url, typed.url):
            _forget_access(repository)
        repository.url, repository.name = typed.url, typed.name
    return repository


def _same_server(one: str, other: str) -> bool:
    return one == other or locate(one).origin == locate(other).origin


def _forget_access(repository: Repository) -> None:
    repository.username = repository.token = ""
    repository.ssh_private_key = repository.ssh_public_key = ""
    repository.trusted = False


def _ask_remote(repository: Repository) -> Listing:
    release_connection()
    return repository.remote().listing(timeout=30)


def _run_preflight(repository: Repository) -> None:
    routes = repository.submodule_routes()
    listing = _ask_remote(repository)
    _apply_listing(repository, listing)
    repository.preflight = preflight(repository.remote(), listing, routes)


def _apply_listing(repository: Repository, listing: Listing) -> None:
    repository.ready = True
    repository.default_branch = listing.default_branch
    repository.branches = listing.branches[:MAX_SUGGESTED_BRANCHES]


def _check_local_path(user: User, path: Path) -> None:
    if not user.is_superuser:
        raise TreadleError("Only an instance admin can attach a local path. Use HTTPS or SSH.")
    if path.is_relative_to(settings.CONFIG.home / "workspaces"):
        raise TreadleError("That folder is a task's workspace, which an agent can write.")
    try:
        if not path.exists():
            raise TreadleError(f"There is no folder {path}. For a remote, give its whole URL.")
        if not (path / ".git").exists() and not (path / "HEAD").exists():
            root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
            hint = f" It lies inside one: attach {root}." if root else ""
            raise TreadleError(f"{path} is not a git repository.{hint}")
    except OSError as error:
        raise TreadleError(f"Treadle cannot read {path}: {error.strerror}.") from None


def _clean_token(text: str) -> str:
    token = text.strip().strip("\"'")
    if not token.isprintable():
        raise TreadleError("The token holds a line break or a control character. Copy it again.")
    return token
