"""The page on which admins connect Slack, and everyone links their account."""

import json
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from webapp.accounts.access import SignedInRequest, current_team, has_role
from webapp.accounts.models import Role, Team
from webapp.accounts.page_team import show_team
from webapp.lib.forms import errors_on
from webapp.slack import actions, manifest
from webapp.slack.forms import LinkForm, TokensForm
from webapp.slack.health import status_of
from webapp.slack.models import account_of


def overview(request: SignedInRequest) -> HttpResponse:
    user, team = request.user, current_team(request.user)
    form = LinkForm(request.POST or None, initial={"email": user.email})
    if form.is_valid():
        with errors_on(form):
            name = actions.send_link(user, team, form.cleaned_data["email"])
            messages.success(request, f"Treadle has sent {name} a link in Slack. Open it there.")
            return redirect("slack")
    return _page(request, team, form, TokensForm())


@require_POST
@never_cache
def connect(request: SignedInRequest) -> HttpResponse:
    team, form = current_team(request.user, Role.ADMIN), TokensForm(request.POST)
    if form.is_valid():
        with errors_on(form):
            connection = actions.connect(request.user, team, **form.cleaned_data)
            messages.success(request, f"The tokens work in {connection.workspace}.")
            return redirect("slack")
    return _page(request, team, LinkForm(initial={"email": request.user.email}), form)


@require_POST
def disconnect(request: SignedInRequest) -> HttpResponse:
    actions.disconnect(request.user, current_team(request.user, Role.ADMIN))
    messages.success(request, "Disconnected Slack.")
    return redirect("settings")


@never_cache
def confirm_link(request: SignedInRequest, token: str) -> HttpResponse:
    connection, link = actions.read_link(request.user, token)
    show_team(request.user, connection.team)
    if request.method != "POST":
        return render(request, "slack/link.html", {"connection": connection, "link": link})
    actions.confirm_link(request.user, token)
    messages.success(request, f"Linked {link.name} in {connection.workspace} to your account.")
    return redirect("slack")


@require_POST
def unlink(request: SignedInRequest) -> HttpResponse:
    actions.unlink(request.user, current_team(request.user))
    messages.success(request, "Unlinked your Slack account.")
    return redirect("slack")


def _page(
    request: SignedInRequest, team: Team, link_form: LinkForm, tokens_form: TokensForm
) -> HttpResponse:
    query = urlencode({"new_app": 1, "manifest_json": json.dumps(manifest.MANIFEST)})
    context = {
        "team": team,
        "is_admin": has_role(request.user, team, Role.ADMIN),
        "status": status_of(team),
        "account": account_of(request.user, team),
        "link_form": link_form,
        "tokens_form": tokens_form,
        "manifest": manifest.as_text(),
        "new_app_url": f"https://api.slack.com/apps?{query}",
    }
    return render(request, "slack/overview.html", context)
