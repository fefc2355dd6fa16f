"""The pages that create a GitHub App, and that GitHub sends the admin back to."""

import json
from uuid import UUID

from csp.decorators import csp_update
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role
from webapp.forges import actions
from webapp.forges.forms import NewAppForm
from webapp.lib.forms import errors_on
from webapp.lib.views import errors_as_messages


@never_cache
def start(request: SignedInRequest) -> HttpResponseBase:
    from webapp.forges import manifest  # It loads the adapters, which few requests need.

    user, team = request.user, current_team(request.user, Role.ADMIN)
    form = NewAppForm(request.POST or None)
    if form.is_valid():
        with errors_on(form, "url"):
            planned = manifest.plan_app(user, team, form.cleaned_data["url"])
            owner, site = form.cleaned_data["organisation"], request.build_absolute_uri("/")[:-1]
            context = {
                "connection": planned,
                "target": manifest.form_target(user, _session(request), planned, owner),
                "manifest": json.dumps(manifest.manifest_for(planned, site, owner)),
            }
            page = render(request, "forges/app_leaving.html", context)
            # Only this one page may send a form to GitHub.
            return csp_update({"form-action": [planned.url]})(lambda _: page)(request)
    return render(request, "forges/app_new.html", {"form": form})


@require_GET
@never_cache
def created(request: SignedInRequest) -> HttpResponse:
    from webapp.forges import manifest

    user, team = request.user, current_team(request.user, Role.ADMIN)
    state, code = request.GET.get("state", ""), request.GET.get("code", "")
    try:
        connection = manifest.create_app(user, team, _session(request), state, code)
    except TreadleError as error:
        return render(request, "forges/app_failed.html", {"problem": str(error)}, status=400)
    if not connection.awaits_installation:
        return redirect("forge_pick", connection.pk)
    # A page in between, since after a sign-in form the browser would refuse a redirect.
    return render(request, "forges/app_created.html", {"connection": connection})


@require_GET
def installed(request: SignedInRequest, name: UUID) -> HttpResponse:
    """Asks GitHub what was installed. Anyone can write the query, so it is ignored."""
    team = current_team(request.user, Role.ADMIN)
    connection = get_object_or_404(team.connections, hook_name=name)
    with errors_as_messages(request):
        actions.refresh_account(connection)
        messages.success(request, f"Connected {connection.name} as {connection.account_login}.")
        return redirect("forge_pick", connection.pk)
    return redirect("forge", connection.pk)


def _session(request: SignedInRequest) -> str:
    return request.session.session_key or ""
