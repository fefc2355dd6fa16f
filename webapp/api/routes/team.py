"""Describes the token's user, and the settings and models of its team."""

from decimal import Decimal

from django.db import transaction
from ninja import Query, Router
from pydantic import ConfigDict

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.actions.teams import save_team
from webapp.accounts.forms import TeamForm
from webapp.accounts.models import Role, Team
from webapp.api import schemas
from webapp.api.access import managed_team, token_of
from webapp.api.bodies import Body, Text
from webapp.api.forms import patched, require_valid
from webapp.api.paging import Paging, page_of
from webapp.providers.models import offered_models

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


class TeamSettings(schemas.Named):
    instructions: str
    monthly_budget: schemas.Dollars | None
    person_budget: schemas.Dollars | None
    """The monthly budget of each member who has none of their own. Null is no limit."""
    pause_dollars: schemas.Dollars
    """What a turn may spend before it pauses for a person. 0 is never."""
    pause_tokens: int
    """The same for a model that has no prices."""
    max_running: int
    """How many tasks may run at once. In this and the limits of a turn below, 0 is no limit."""
    max_steps: int
    max_minutes: int
    max_tokens: int


class TeamChange(Body):
    """Fields that are left out keep their values. Null removes a budget."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"monthly_budget": "500"}]})

    name: Text | None = None
    instructions: Text | None = None
    monthly_budget: Decimal | None = None
    person_budget: Decimal | None = None
    pause_dollars: Decimal | None = None
    pause_tokens: int | None = None
    max_running: int | None = None
    max_steps: int | None = None
    max_minutes: int | None = None
    max_tokens: int | None = None


@router.get("/team", response=TeamSettings)
def get_team(request: SignedInRequest) -> Team:
    """Returns the team's instructions, budgets and limits. For admins."""
    return managed_team(request)


@router.patch("/team", response=TeamSettings)
def change_team(request: SignedInRequest, body: TeamChange) -> Team:
    with transaction.atomic():
        team = Team.objects.select_for_update().get(pk=managed_team(request).pk)
        require_valid(TeamForm(patched(team, body, "monthly_budget", "person_budget"), team))
        save_team(request.user, team)
    return team
