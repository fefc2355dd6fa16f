"""The page on which an admin sets what the team keeps."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.utils import timezone

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Retention, Role, Team
from webapp.oversight.actions import set_retention
from webapp.oversight.forms import RetentionForm
from webapp.providers.models import connected_providers
from webapp.threads.models import CLOSED
from webapp.threads.retention.policy import idle_days


class Reach(NamedTuple):
    """How many of the tasks that exist a new policy changes for good."""

    get_zdr: int = 0
    closed: int = 0
    idle: int = 0

    def warning(self, team: Team) -> str:
        """Describes the effect of the new policy. It is empty if no task is affected."""
        phrases = (
            "gives {:,} task{} zero data retention",
            "erases {:,} closed task{} at once",
            "erases {:,} idle task{} after a warning",
        )
        parts = [
            phrase.format(count, pluralize(count))
            for phrase, count in zip(phrases, self, strict=True)
            if count
        ]
        return f"In {team}, this {' and '.join(parts)}. It cannot be undone." if parts else ""


def retention(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    initial = {name: getattr(team, name) for name in RetentionForm.base_fields}
    form = RetentionForm(request.POST or None, initial=initial)
    reach = _reach(team, form.cleaned_data) if form.is_valid() else Reach()
    warning = reach.warning(team)
    # A form that was changed after its warning asks again.
    confirmed = "confirmed" in request.POST and request.POST.get("warned", warning) == warning
    if form.is_valid() and (confirmed or not warning):
        set_retention(request.user, team, **form.cleaned_data)
        messages.success(request, f"Saved the retention policy of {team}.")
        return redirect("settings")
    context = {
        "team": team,
        "form": form,
        "warning": warning,
        "doomed": reach.closed,
        "approved": [each.name for each in connected_providers(team).filter(zdr_approved=True)],
    }
    return render(request, "oversight/retention.html", context)


def _reach(team: Team, policy: dict[str, Any]) -> Reach:
    new, kept = Team(**policy), team.threads.filter(erased_at=None, listed=True)
    get_zdr = kept.filter(zdr=False).count() if new.zdr else 0
    closed = idle = 0
    if new.zdr or new.retention == Retention.CLOSE:
        closed, kept = kept.filter(CLOSED).count(), kept.exclude(CLOSED)
    for zdr in (True, False):
        before, days = idle_days(team, zdr), idle_days(new, zdr or new.zdr)
        if days is not None and (before is None or days < before):
            idle += kept.filter(zdr=zdr, active_at__lte=timezone.now() - timedelta(days)).count()
    return Reach(get_zdr, closed, idle)
