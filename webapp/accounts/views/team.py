"""A team's settings, members and invitations."""

from django.conf import settings
from django.contrib import messages
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from webapp.accounts.access import SignedInRequest, current_team, has_role
from webapp.accounts.actions import invitations, teams
from webapp.accounts.forms import InvitationForm, MemberForm, TeamForm
from webapp.accounts.links import invitation_link
from webapp.accounts.models import (
    Membership,
    Role,
    Token,
    digest,
    members_of,
    open_invitations,
    teams_of,
)
from webapp.accounts.shown_once import redirect_with_secret, shows_secret
from webapp.lib.forms import errors_on
from webapp.lib.views import errors_as_messages


def edit(request: SignedInRequest) -> HttpResponse:
    form = TeamForm(request.POST or None, current_team(request.user, Role.ADMIN))
    if form.is_valid():
        teams.save_team(request.user, form.instance)
        messages.success(request, "Saved the team's settings.")
        return redirect("settings")
    return render(request, "accounts/team.html", {"form": form})


@require_POST
def switch(request: SignedInRequest, pk: int) -> HttpResponse:
    teams.switch_team(request.user, get_object_or_404(teams_of(request.user), pk=pk))
    return redirect("home")


@require_safe
@shows_secret
def members(request: SignedInRequest, secret: str) -> HttpResponse:
    team = current_team(request.user)
    waiting = open_invitations().filter(team=team).order_by("-pk")
    new = waiting.filter(digest=digest(secret), created_by=request.user).first() if secret else None
    context = {
        "team": team,
        "is_admin": has_role(request.user, team, Role.ADMIN),
        "members": members_of(team).order_by("-role", Lower("user__name"), "user__email"),
        "invitations": waiting,
        "new": new,
        "link": invitation_link(request, secret) if new else "",
    }
    return render(request, "accounts/members.html", context)


def _membership(request: SignedInRequest, pk: int) -> Membership:
    return get_object_or_404(members_of(current_team(request.user, Role.ADMIN)), pk=pk)


def member(request: SignedInRequest, pk: int) -> HttpResponse:
    membership = _membership(request, pk)
    initial = {"role": membership.role, "monthly_budget": membership.monthly_budget}
    form = MemberForm(request.POST or None, initial=initial)
    if form.is_valid():
        with errors_on(form, "role"):
            teams.change_member(request.user, membership, **form.cleaned_data)
            messages.success(request, f"Saved {membership.user.display_name}.")
            return redirect("members")
    tokens = Token.objects.filter(membership=membership).order_by("-pk")
    context = {"membership": membership, "form": form, "tokens": tokens}
    return render(request, "accounts/member.html", context)


@require_POST
def remove(request: SignedInRequest, pk: int) -> HttpResponse:
    return _end(request, _membership(request, pk))


@require_POST
def leave(request: SignedInRequest, pk: int) -> HttpResponse:
    return _end(request, get_object_or_404(request.user.memberships, team=pk))


def _end(request: SignedInRequest, membership: Membership) -> HttpResponse:
    with errors_as_messages(request):
        teams.remove_member(request.user, membership)
        if membership.user == request.user:
            messages.success(request, f"You have left {membership.team}.")
            return redirect("settings")
        messages.success(request, f"Removed {membership.user.display_name}. Their tasks stay.")
    return redirect("members")


def invite(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    form = InvitationForm(request.POST or None)
    if form.is_valid():
        with errors_on(form, "email"):
            given = form.cleaned_data
            invitation, secret = invitations.invite(
                request.user, team, given["role"], given["email"], given["days"]
            )
            if invitation.email and settings.CONFIG.smtp_url:
                invitations.mail_invitation(invitation, invitation_link(request, secret))
                if invitation.mailed:
                    messages.success(request, f"Mailed the invitation to {invitation.email}.")
                    return redirect("members")
                messages.warning(request, "The mail could not be sent. The server's log says why.")
            return redirect_with_secret("members", secret)
    page = {"title": f"Invite someone to {team}", "form": form, "button": "Invite"}
    return render(request, "form_page.html", page)


@require_POST
def revoke_invitation(request: SignedInRequest, pk: int) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    invitations.revoke_invitation(request.user, get_object_or_404(team.invitations, pk=pk))
    messages.success(request, "The invitation's link no longer works.")
    return redirect("members")
