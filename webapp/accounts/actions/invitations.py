"""Creates and accepts invitations. Only a link's hash is kept, so it is shown or mailed once."""

import logging
import secrets
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.core.mail import send_mail
from django.db import transaction
from django.template.loader import render_to_string
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.access import has_role, require, require_may_grant
from webapp.accounts.audit import audit
from webapp.accounts.models import (
    Invitation,
    Membership,
    Role,
    Team,
    User,
    digest,
    members_of,
    open_invitations,
)

log = logging.getLogger(__name__)

ENDED = "This invitation has been used, was revoked or has expired. Ask for a new one."


@transaction.atomic
def invite(
    user: User, team: Team, role: Role, email: str = "", days: int = 7
) -> tuple[Invitation, str]:
    """Returns the invitation and its link's secret."""
    require(user, team, Role.ADMIN)
    require_may_grant(user, role)
    email = email.strip().lower()
    if members_of(team).filter(user__email=email).exists():
        raise TreadleError(f"{email} is already in the team.")
    for earlier in open_invitations().filter(team=team, email=email).exclude(email=""):
        revoke_invitation(user, earlier)
    secret = secrets.token_hex(24)
    invitation = Invitation.objects.create(
        team=team,
        role=role,
        email=email,
        digest=digest(secret),
        created_by=user,
        expires_at=timezone.now() + timedelta(days=days),
    )
    audit(user, team, "invitation.created", invitation, role=role.name.lower(), days=days)
    return invitation, secret


def mail_invitation(invitation: Invitation, link: str) -> None:
    """Mails the invitation, and sets `mailed` if that worked. The link must then not be shown."""
    text = render_to_string("accounts/invitation.txt", {"invitation": invitation, "link": link})
    subject = " ".join(f"Join {invitation.team} on Treadle".split())
    try:
        send_mail(subject, text, None, [invitation.email])
    except OSError as error:
        log.warning("An invitation could not be mailed: %s", error)
    else:
        invitation.mailed = True
        invitation.save(update_fields=["mailed"])


@transaction.atomic
def revoke_invitation(user: User, invitation: Invitation) -> None:
    require(user, invitation.team, Role.ADMIN)
    _revoke(user, invitation)


def revoke_invitations_by(user: User, inviter: User, team: Team) -> None:
    """Revokes a person's open invitations, so that a former admin cannot rejoin through one."""
    for invitation in open_invitations().filter(team=team, created_by=inviter):
        _revoke(user, invitation)


def invitation_for(secret: str) -> Invitation:
    invitation = open_invitations().filter(digest=digest(secret)).first()
    if invitation is None:
        raise PermissionDenied(ENDED)
    return invitation


@transaction.atomic
def accept_invitation(user: User, invitation: Invitation) -> None:
    team = invitation.team
    if invitation.email not in ("", user.email):
        raise TreadleError(f"This invitation is for {invitation.email}, not for {user.email}.")
    if not has_role(user, team, Role.VIEWER):  # An admin who tries the link does not use it up.
        if not _end(invitation):
            raise TreadleError(ENDED)
        Membership.objects.create(team=team, user=user, role=invitation.role)
        role = Role(invitation.role).name.lower()
        audit(user, team, "invitation.accepted", invitation, role=role)
    user.change(last_team=team)


@transaction.atomic
def sign_up(
    invitation: Invitation,
    *,
    name: str,
    email: str,
    password: str | None = None,
    proven: bool = False,
) -> User:
    if User.objects.filter(email=email).exists():
        raise TreadleError("This address already has an account. Sign in to accept.")
    proven = proven or invitation.mailed
    user = User.objects.create_user(email, password, name=name, email_proven=proven)
    audit(user, invitation.team, "account.created", user, by="invitation")
    accept_invitation(user, invitation)
    return user


def _revoke(user: User, invitation: Invitation) -> None:
    if _end(invitation):
        audit(user, invitation.team, "invitation.revoked", invitation)


def _end(invitation: Invitation) -> bool:
    """Ends the invitation. Of several concurrent callers, only one gets True."""
    return open_invitations().filter(pk=invitation.pk).update(ended_at=timezone.now()) == 1
