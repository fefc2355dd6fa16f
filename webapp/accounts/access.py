"""Finds the team that a request is for, and checks the user's role in it."""

from collections.abc import Iterable

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from webapp.accounts.models import Role, Team, User, team_lookups
from webapp.lib.db.prepared import any_where, rows_where


class SignedInRequest(HttpRequest):
    """A request with a signed-in user. The middleware lets no other reach a view."""

    user: User


def team_in_use(user: User) -> Team | None:
    lookups = team_lookups(user, Role.VIEWER)
    return chosen_team(user, rows_where(Team, **lookups) if lookups else [])


def chosen_team(user: User, teams: Iterable[Team]) -> Team | None:
    """Picks the team of the requesting page, or else the one last chosen, or else the oldest.

    Switching teams in the browser does not affect the command line.
    """
    by_id = {team.pk: team for team in teams}
    if user.page_team_id is not None:
        return by_id.get(user.page_team_id)
    if user.in_browser and user.last_team_id in by_id:
        return by_id[user.last_team_id]
    return by_id[min(by_id)] if by_id else None


def current_team(user: User, role: Role = Role.VIEWER) -> Team:
    team = team_in_use(user)
    if team is None and user.page_team_id is not None:
        raise PermissionDenied("That page belongs to a team that you are not in.")
    if team is None:
        raise PermissionDenied("You are in no team. Ask an admin for an invitation.")
    require(user, team, role)
    return team


def has_role(user: User, team: Team, role: Role) -> bool:
    lookups = team_lookups(user, role)
    return lookups is not None and any_where(Team, pk=team.pk, **lookups)


def require(user: User, team: Team, role: Role) -> None:
    if not has_role(user, team, role):
        raise PermissionDenied(f"This takes the {role.label.lower()} role in the team.")


def require_instance_admin(user: User) -> None:
    if not (user.acts_as_instance_admin and user.is_active):
        raise PermissionDenied("This is for instance admins.")


def require_may_grant(user: User, role: Role) -> None:
    """Refuses to let a token make an admin, who could do in a browser all that a token cannot."""
    if role == Role.ADMIN and user.by_token:
        raise PermissionDenied("A token cannot make anyone an admin. Use the Members page.")
