"""Attaching, showing and detaching repositories."""

from ninja import Query, Router, Status

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role, User, people
from webapp.api import bodies, present, schemas
from webapp.api.access import holder_is_admin, repository_for
from webapp.api.paging import Paging, page_of
from webapp.repos import actions
from webapp.repos.actions.picking import attach_from_forge
from webapp.repos.models import Repository, usable_repositories
from webapp.threads.actions.zdr import set_repository_zdr

router = Router(tags=["Repositories"])


def _shown(user: User, repository: Repository) -> schemas.Repository:
    return present.repository(repository, zdr=repository.has_zdr, for_admin=holder_is_admin(user))


@router.get("/repositories", response=schemas.Page[schemas.Repository])
def list_repositories(
    request: SignedInRequest, paging: Query[Paging]
) -> schemas.Page[schemas.Repository]:
    """Lists the repositories that you can use, in the order in which they were attached."""
    user, team = request.user, current_team(request.user)
    usable, with_zdr = usable_repositories(user, team), team.repositories.filter(zdr=True)
    rows, cursor = page_of(usable.prefetch_related("members"), paging, "id")
    items = [
        present.repository(each, zdr=each.shares_zdr(with_zdr), for_admin=holder_is_admin(user))
        for each in rows
    ]
    return schemas.Page[schemas.Repository](items=items, next=cursor)


@router.post("/repositories", response=schemas.Repository)
def attach_repository(request: SignedInRequest, body: bodies.NewRepository) -> schemas.Repository:
    """Attaches a repository, or returns it if it is attached under any address. For admins.

    Over SSH it is not `ready` until its `deploy_key` is added to the remote and it is checked.
    """
    user = request.user
    team = current_team(user, Role.ADMIN)
    if body.forge:
        if body.token:
            raise TreadleError("A forge's connection has its own credential. Leave the token out.")
        connection = team.connections.get(pk=body.forge)
        name = body.address.removeprefix(connection.url)
        return _shown(user, attach_from_forge(user, connection, name))
    return _shown(user, actions.attach_repository(user, team, body.address, body.token))


@router.get("/repositories/{int:repository_id}", response=schemas.Repository)
def get_repository(request: SignedInRequest, repository_id: int) -> schemas.Repository:
    return _shown(request.user, repository_for(request, repository_id, Role.VIEWER))


@router.patch("/repositories/{int:repository_id}", response=schemas.Repository)
def configure_repository(
    request: SignedInRequest, repository_id: int, body: bodies.RepositoryChange
) -> schemas.Repository:
    """Changes a repository's settings. For admins. Turning `zdr` on affects existing tasks too."""
    user = request.user
    repository = repository_for(request, repository_id, Role.ADMIN)
    members = _members(repository, body.members)
    if body.token and (repository.kind != "https" or repository.connection_id):
        raise TreadleError("Only a repository that is attached by its HTTPS address has a token.")
    instructions = repository.instructions if body.instructions is None else body.instructions
    actions.configure_repository(
        user, repository, instructions=instructions, token=body.token or ""
    )
    if body.limited is not None or body.members is not None:
        limited = repository.limited if body.limited is None else body.limited
        actions.limit_repository(user, repository, limited=limited, members=members)
    if body.zdr is not None:
        set_repository_zdr(user, repository, body.zdr)
    return _shown(user, repository)


def _members(repository: Repository, emails: list[str] | None) -> list[User]:
    if emails is None:
        return list(repository.members.all())
    wanted = {each.strip().lower() for each in emails}
    found = list(people().filter(memberships__team=repository.team, email__in=wanted))
    if unknown := wanted - {each.email for each in found}:
        raise TreadleError(f"Nobody in the team has the address {min(unknown)!r}.")
    return found


@router.delete("/repositories/{int:repository_id}", response={204: None})
def detach_repository(request: SignedInRequest, repository_id: int) -> Status[None]:
    """Detaches a repository and deletes its credentials and secrets. For admins.

    Its tasks stay readable.
    """
    actions.detach_repository(request.user, repository_for(request, repository_id, Role.ADMIN))
    return Status(204, None)


@router.post("/repositories/{int:repository_id}/check", response=schemas.Repository)
def check_repository(request: SignedInRequest, repository_id: int) -> schemas.Repository:
    """Tests Treadle's access to the repository, and reads its branches again. For admins."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    actions.inspect_repository(request.user, repository)
    return _shown(request.user, repository)


class Issue(schemas.Shape):
    number: int
    title: str
    url: str
    """The issue's address. Use it as a task's `prompt` to start work on the issue."""


@router.get("/repositories/{int:repository_id}/issues", response=schemas.Page[Issue])
def list_issues(request: SignedInRequest, repository_id: int) -> schemas.Page[Issue]:
    """Lists the latest open issues on the repository's forge, as one page."""
    repository = repository_for(request, repository_id, Role.MEMBER)
    found = repository.forge().open_issues(repository.name)
    return schemas.Page[Issue](items=found, next=None)
