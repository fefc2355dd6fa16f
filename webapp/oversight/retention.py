"""The page on which an admin sets what the team keeps."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts.access import SignedInRequest, current_team, require
from webapp.accounts.audit import audit
from webapp.accounts.models import Retention, Role, Team, User
from webapp.providers.models import connected_providers
from webapp.threads.models import CLOSED
from webapp.threads.zdr import spread_zdr

MAX_DAYS = 36_500


class RetentionForm(forms.Form):
    retention = forms.ChoiceField(
        label="Policy",
        choices=Retention.choices,
        widget=forms.RadioSelect,
        help_text="A task is closed once it is archived, or its pull request is merged or closed.",
    )
    retention_days = forms.IntegerField(
        label="Number of days",
        min_value=1,
        max_value=MAX_DAYS,
        help_text="For that policy only. Counted from a task's last message, with a warning first.",
    )
    may_erase_own = forms.BooleanField(
        label="People may erase their own tasks", required=False, help_text="Admins always may."
    )
    zdr = forms.BooleanField(
        label="Turn it on for all the team's tasks",
        required=False,
        help_text="Also for those that exist. A task keeps it even if you untick this later.",
    )
    zdr_by_thread = forms.BooleanField(
        label="People may turn it on for a single task",
        required=False,
        help_text="Such a task can be erased, by archiving it, before anyone has reviewed it.",
    )
    zdr_idle_days = forms.IntegerField(
        label="Idle days until such a task is erased", min_value=1, max_value=MAX_DAYS
    )


def set_retention(user: User, team: Team, **policy: Any) -> None:
    """It holds for the tasks that exist, too."""
    require(user, team, Role.ADMIN)
    changes = {name: value for name, value in policy.items() if getattr(team, name) != value}
    if changes:
        with transaction.atomic():
            Team.objects.filter(pk=team.pk).update(**changes)
            audit(user, team, "team.retention_changed", team.name, **changes)
        team.refresh_from_db()
        spread_zdr()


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
