"""The page on which an admin sets what the team keeps."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Retention, Role, Team
from webapp.oversight.actions import set_retention
from webapp.oversight.forms import RetentionForm
from webapp.providers.models import connected_providers
from webapp.threads.models import CLOSED


def retention(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    initial = {name: getattr(team, name) for name in RetentionForm.base_fields}
    form = RetentionForm(request.POST or None, initial=initial)
    doomed = 0
    if form.is_valid():
        doomed = _erased_at_once(team, form.cleaned_data)
        if not doomed or "confirmed" in request.POST:
            set_retention(request.user, team, **form.cleaned_data)
            messages.success(request, "Saved the retention policy.")
            return redirect("settings")
    approved = connected_providers(team).filter(zdr_approved=True)
    context = {"form": form, "doomed": doomed, "approved": [each.name for each in approved]}
    return render(request, "oversight/retention.html", context)


def _erased_at_once(team: Team, policy: dict[str, Any]) -> int:
    """Closed tasks get no warning, so the admin gets one."""
    if policy["zdr"] or policy["retention"] == Retention.CLOSE:
        return team.threads.filter(CLOSED, erased_at=None).count()
    return 0
