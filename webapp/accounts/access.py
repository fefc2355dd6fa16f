"""Who is asking, for which team, and whether they may."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from webapp.accounts.models import Role, Team, User, teams_of


class SignedInRequest(HttpRequest):
    """What a view gets, since the middleware turns everyone else away."""

    user: User


def current_team(user: User, role: Role = Role.VIEWER) -> Team:
    team = teams_of(user).order_by("pk").first()
    if team is None:
        raise PermissionDenied("You are in no team. Ask an admin to add you to one.")
    require(user, team, role)
    return team


def has_role(user: User, team: Team, role: Role) -> bool:
    return teams_of(user, role).filter(pk=team.pk).exists()


def require(user: User, team: Team, role: Role) -> None:
    if not has_role(user, team, role):
        raise PermissionDenied(f"This takes the {role.label.lower()} role in the team.")
