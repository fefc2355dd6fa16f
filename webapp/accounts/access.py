"""Who is asking, for which team, and whether they may."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from webapp.accounts.models import Role, Team, User, teams_of


class SignedInRequest(HttpRequest):
    """What a view gets, since the middleware turns everyone else away."""

    user: User


def team_in_use(user: User) -> Team | None:
    """A switch in the browser does not move the command line, which stays with the oldest team."""
    teams = list(teams_of(user).order_by("pk"))
    chosen = [team for team in teams if user.in_browser and team.pk == user.last_team_id]
    return next(iter(chosen or teams), None)


def current_team(user: User, role: Role = Role.VIEWER) -> Team:
    team = team_in_use(user)
    if team is None:
        raise PermissionDenied("You are in no team. Ask an admin for an invitation.")
    require(user, team, role)
    return team


def has_role(user: User, team: Team, role: Role) -> bool:
    return teams_of(user, role).filter(pk=team.pk).exists()


def require(user: User, team: Team, role: Role) -> None:
    if not has_role(user, team, role):
        raise PermissionDenied(f"This takes the {role.label.lower()} role in the team.")


def require_instance_admin(user: User) -> None:
    if not (user.is_superuser and user.is_active) or user.by_token:
        raise PermissionDenied("This is for instance admins.")
