"""Describes the token's user, and the models and forges of its team."""

from ninja import Query, Router

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role
from webapp.api import schemas
from webapp.api.access import require_holder, token_of
from webapp.api.paging import Paging, page_of
from webapp.providers.models import offered_models
from webapp.pulls.health import problem_with

router = Router(tags=["Team"])


@router.get("/me", response=schemas.Me)
def get_me(request: SignedInRequest) -> schemas.Me:
    """Returns the token's owner, team, role and scope."""
    user, token = request.user, token_of(request.user)
    return schemas.Me(
        name=user.display_name,
        email=user.email,
        team=token.membership.team,
        role=Role(token.membership.role).name.lower(),
        scope=token.scope,
        expires_at=token.expires_at,
    )


@router.get("/models", response=schemas.Page[schemas.Model])
def list_models(request: SignedInRequest, paging: Query[Paging]) -> schemas.Page[schemas.Model]:
    """Lists the team's models, those of the newest provider first."""
    offered = offered_models(current_team(request.user))
    rows, cursor = page_of(offered, paging, "-provider_id", "id")
    items = [
        schemas.Model(
            id=each.pk,
            name=each.name,
            provider=each.provider.name,
            context_window=each.window,
            zdr_approved=each.provider.zdr_approved,
        )
        for each in rows
    ]
    return schemas.Page[schemas.Model](items=items, next=cursor)


class MissingRight(schemas.Shape):
    name: str
    effect: str
    """What does not work without it."""


class Forge(schemas.Named):
    kind: str
    url: str
    problem: str | None
    """Why its latest polls failed."""
    missing_rights: list[MissingRight] | None
    """What its credential lacked when it was last tested. Null if that is not known."""
    signs_commits: bool


@router.get("/forges", response=schemas.Page[Forge])
def list_forges(request: SignedInRequest, paging: Query[Paging]) -> schemas.Page[Forge]:
    """Lists the forge connections through which a repository can be attached. For admins."""
    require_holder(request, Role.ADMIN)
    rows, cursor = page_of(current_team(request.user).connections.all(), paging, "id")
    items = [
        Forge(
            id=each.pk,
            name=each.name,
            kind=each.kind,
            url=each.url,
            problem=problem_with(each) or None,
            missing_rights=None
            if each.missing_rights is None
            else [MissingRight(name=name, effect=effect) for name, effect in each.lacks],
            signs_commits=each.signs_commits,
        )
        for each in rows
    ]
    return schemas.Page[Forge](items=items, next=cursor)
