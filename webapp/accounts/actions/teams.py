"""Actions on teams and their members."""

from decimal import Decimal

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.lib.text import clean_text
from webapp.accounts.access import require, require_instance_admin, require_may_grant
from webapp.accounts.actions.invitations import revoke_invitations_by
from webapp.accounts.audit import audit, unsaved_changes
from webapp.accounts.models import Membership, Role, Team, User, members_of


@transaction.atomic
def create_team(user: User, name: str) -> Team:
    require_instance_admin(user)
    team = Team.objects.create(name=name)
    audit(user, team, "team.created", team)
    join_as_admin(user, team)
    return team


@transaction.atomic
def join_as_admin(user: User, team: Team) -> None:
    """Makes an instance admin an admin of the team, and records that in its audit log.

    This is their only way to see a team's work.
    """
    require_instance_admin(user)
    Membership.objects.update_or_create(team=team, user=user, defaults={"role": Role.ADMIN})
    audit(user, team, "member.joined", user, role="admin", by="instance admin")
    switch_team(user, team)


def switch_team(user: User, team: Team) -> None:
    require(user, team, Role.VIEWER)
    user.change(last_team=team)


@transaction.atomic
def save_team(user: User, team: Team) -> None:
    require(user, team, Role.ADMIN)
    team.instructions = clean_text(team.instructions)
    if changes := unsaved_changes(team):
        team.save(update_fields=list(changes))
        audit(user, team, "team.changed", team, **changes)


@transaction.atomic
def change_member(
    user: User, membership: Membership, role: Role, monthly_budget: Decimal | None
) -> None:
    team, person = membership.team, membership.user
    _lock(membership)
    require(user, team, Role.ADMIN)
    if role != Role.ADMIN:
        refuse_if_last_admin(person, team)
        revoke_invitations_by(user, person, team)
    if role != membership.role:
        require_may_grant(user, role)
        change = {"from": Role(membership.role).name.lower(), "to": role.name.lower()}
        audit(user, team, "member.role_changed", person, role=change)
    if monthly_budget != membership.monthly_budget:
        amounts = {"from": membership.monthly_budget, "to": monthly_budget}
        audit(user, team, "member.budget_changed", person, monthly_budget=amounts)
    membership.role, membership.monthly_budget = role, monthly_budget
    membership.save()


@transaction.atomic
def remove_member(user: User, membership: Membership) -> None:
    """Removes a member and their tokens. Their websockets close at the next read."""
    team, person = membership.team, membership.user
    leaving = person == user
    _lock(membership)
    require(user, team, Role.VIEWER if leaving else Role.ADMIN)
    refuse_if_last_admin(person, team)
    revoke_invitations_by(user, person, team)
    tokens = membership.tokens.count()
    membership.delete()
    audit(user, team, "member.left" if leaving else "member.removed", person, tokens_ended=tokens)


def refuse_if_last_admin(person: User, team: Team) -> None:
    Team.objects.select_for_update().get(pk=team.pk)
    admins = members_of(team).filter(role=Role.ADMIN, user__is_active=True)
    if [admin.user for admin in admins] == [person]:
        raise TreadleError(
            f"{person.display_name} is the last admin of {team}. Make someone else an admin first."
        )


def _lock(membership: Membership) -> None:
    """Locks the team and reloads the membership, or two admins could remove each other."""
    Team.objects.select_for_update().get(pk=membership.team_id)
    try:
        membership.refresh_from_db(fields=["role", "monthly_budget"])
    except Membership.DoesNotExist:
        raise TreadleError("That person is no longer in the team.") from None
