"""A team's members and invitations."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from django.conf import settings
from django.db import transaction
from ninja import Query, Router, Status
from pydantic import ConfigDict

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, current_team, require_may_grant
from webapp.accounts.actions import invitations, teams
from webapp.accounts.forms import InvitationForm, MemberForm
from webapp.accounts.links import invitation_link
from webapp.accounts.models import (
    Invitation,
    Membership,
    Role,
    Team,
    User,
    members_of,
    open_invitations,
)
from webapp.api.access import holder_is_admin, managed_team
from webapp.api.bodies import Body, Text
from webapp.api.forms import as_typed, patched, require_valid
from webapp.api.paging import Paging, page_of
from webapp.api.schemas import Dollars, Named, Page, Shape

router = Router(tags=["People"])

MEMBER = "/members/{int:person_id}"
RoleName = Literal["viewer", "member", "admin"]


class Member(Named):
    email: str
    role: RoleName
    active: bool
    """False if an instance admin has deactivated the account."""
    monthly_budget: Dollars | None
    """For admins: their own budget, which replaces the team's `person_budget`."""


class MemberChange(Body):
    """Fields that are left out keep their values."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"monthly_budget": "50"}]})

    role: RoleName | None = None
    """A token cannot make anyone an admin."""
    monthly_budget: Decimal | None = None
    """In dollars. Null leaves them with the team's `person_budget`."""


class NewInvitation(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"email": "ann@example.com"}]})

    email: Text
    role: RoleName = "member"
    """A token cannot invite an admin."""
    days: Literal[1, 7, 30] = 7


class OpenInvitation(Shape):
    id: int
    email: str | None
    """Null if anyone with the link can accept it."""
    role: RoleName
    mailed: bool
    created_by: str
    created_at: datetime
    expires_at: datetime


@router.get("/members", response=Page[Member])
def list_members(request: SignedInRequest, paging: Query[Paging]) -> Page[Member]:
    """Lists the team's members, in the order in which they joined."""
    rows, cursor = page_of(members_of(current_team(request.user)), paging, "id")
    return Page[Member](items=[_member(request.user, each) for each in rows], next=cursor)


@router.get(MEMBER, response=Member)
def get_member(request: SignedInRequest, person_id: int) -> Member:
    return _member(request.user, members_of(current_team(request.user)).get(user=person_id))


@router.patch(MEMBER, response=Member)
def change_member(request: SignedInRequest, person_id: int, body: MemberChange) -> Member:
    """Changes a member's role or budget. For admins. The last admin stays one."""
    with transaction.atomic():  # Or a new budget could bring back a role that was just taken.
        team = Team.objects.select_for_update().get(pk=managed_team(request).pk)
        membership = members_of(team).get(user=person_id)
        data = patched(membership, body, "monthly_budget")
        data["role"] = str(Role[body.role.upper()] if body.role else membership.role)
        require_valid(form := MemberForm(data))
        teams.change_member(request.user, membership, **form.cleaned_data)
    return _member(request.user, membership)


@router.delete(MEMBER, response={204: None})
def remove_member(request: SignedInRequest, person_id: int) -> Status[None]:
    """Removes a member, and ends their tokens and invitations. For admins, or to leave."""
    teams.remove_member(request.user, members_of(current_team(request.user)).get(user=person_id))
    return Status(204, None)


@router.get("/invitations", response=Page[OpenInvitation])
def list_invitations(request: SignedInRequest, paging: Query[Paging]) -> Page[OpenInvitation]:
    """Lists the open invitations, newest first. For admins."""
    rows, cursor = page_of(open_invitations().filter(team=managed_team(request)), paging, "-id")
    return Page[OpenInvitation](items=[_invitation(each) for each in rows], next=cursor)


@router.post("/invitations", response={201: OpenInvitation})
def invite(request: SignedInRequest, body: NewInvitation) -> Status[OpenInvitation]:
    """Mails an invitation, and revokes any earlier one to that address. For admins.

    Its link is never returned, so this needs TREADLE_SMTP_URL.
    """
    user, team, role = request.user, managed_team(request), Role[body.role.upper()]
    require_may_grant(user, role)
    form = InvitationForm(as_typed(body.model_dump() | {"role": role.value}))
    form.fields["email"].required = True
    require_valid(form)
    if not settings.CONFIG.smtp_url:
        raise TreadleError(
            "A token can only invite by mail, and TREADLE_SMTP_URL is not set. "
            "Make a link on the Members page."
        )
    invitation, secret = invitations.invite(user, team, **form.cleaned_data)
    invitations.mail_invitation(invitation, invitation_link(request, secret))
    if not invitation.mailed:
        invitations.revoke_invitation(user, invitation)
        raise TreadleError(
            f"The mail could not be sent, so {invitation.email} has no open invitation. "
            "The server's log says why."
        )
    return Status(201, _invitation(invitation))


@router.delete("/invitations/{int:invitation_id}", response={204: None})
def revoke_invitation(request: SignedInRequest, invitation_id: int) -> Status[None]:
    """Revokes an open invitation. For admins."""
    invitation = open_invitations().get(team=managed_team(request), pk=invitation_id)
    invitations.revoke_invitation(request.user, invitation)
    return Status(204, None)


def _member(user: User, membership: Membership) -> Member:
    person = membership.user
    return Member(
        id=person.pk,
        name=person.display_name,
        email=person.email,
        role=Role(membership.role).name.lower(),
        active=person.is_active,
        monthly_budget=membership.monthly_budget if holder_is_admin(user) else None,
    )


def _invitation(invitation: Invitation) -> OpenInvitation:
    return OpenInvitation(
        id=invitation.pk,
        email=invitation.email or None,
        role=Role(invitation.role).name.lower(),
        mailed=invitation.mailed,
        created_by=invitation.created_by.display_name,
        created_at=invitation.created_at,
        expires_at=invitation.expires_at,
    )
