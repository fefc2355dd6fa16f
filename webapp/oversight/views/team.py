"""The review pages that span the team: its tasks, the queue, and usage."""

from datetime import timedelta
from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBadRequest
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role
from webapp.oversight.forms import FilterForm, ScopeForm, UsageForm
from webapp.oversight.models import State
from webapp.oversight.review import listing, reading
from webapp.oversight.usage import charts, totals

PERIODS = (7, 30, 90)


@require_safe
@never_cache
def tasks(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    form, cursor = FilterForm(request.GET, team), request.GET.get("after", "")
    if not form.is_valid():
        return render(request, "oversight/tasks.html", {"form": form, "narrowed": True}, status=400)
    results, next_page = reading.find_tasks(request.user, team, form, cursor)
    context = {"form": form, "results": results, "next": next_page, "narrowed": form.has_changed()}
    return render(request, "oversight/tasks.html", context)


@require_safe
@never_cache
def tasks_csv(request: SignedInRequest) -> HttpResponseBase:
    team = current_team(request.user, Role.ADMIN)
    form = FilterForm(request.GET, team)
    if not form.is_valid():
        return _refusal(form)
    return reading.export_tasks(request, team, form)


@require_safe
@never_cache
def queue(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    state = request.GET.get("state", State.OPEN)
    if state not in State.values:
        raise Http404
    threads, next_page = listing.queue_page(team, state, request.GET.get("after", ""))
    states = [
        (each, "" if each == State.APPROVED else listing.waiting(team, each)) for each in State
    ]
    context = {"threads": threads, "next": next_page, "state": state, "states": states}
    return render(request, "oversight/queue.html", context)


@require_safe
def usage_page(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    form, group = UsageForm(request.GET, team), _group(request)
    today = timezone.now().date()
    context: dict[str, Any] = {
        "form": form,
        "group": group,
        "groups": totals.GROUPS,
        "month": totals.this_month(team),
        "periods": [(days, (today - timedelta(days - 1)).isoformat()) for days in PERIODS],
    }
    if not form.is_valid():
        return render(request, "oversight/usage.html", context, status=400)
    total, by = totals.usage(team, form.cleaned_data, form.names)
    rows = [row for row in reversed(by["day"]) if row[1] != totals.Totals()]
    context |= {
        "period": form.cleaned_data,
        "charts": charts.charts(total, by[group], by_day=group == "day"),
        "measures": charts.COLUMNS,
        "rows": [
            (name, [measure.text(totals) for measure in charts.COLUMNS])
            for name, totals in (rows if group == "day" else by[group])
        ],
    }
    return render(request, "oversight/usage.html", context)


@require_safe
def usage_csv(request: SignedInRequest) -> HttpResponseBase:
    team = current_team(request.user, Role.ADMIN)
    form, group = UsageForm(request.GET, team), _group(request)
    if not form.is_valid():
        return _refusal(form)
    return reading.export_usage(request, team, form, group)


def _group(request: SignedInRequest) -> str:
    group = request.GET.get("by", "day")
    if group not in totals.GROUPS:
        raise Http404
    return group


def _refusal(form: ScopeForm) -> HttpResponse:
    return HttpResponseBadRequest("\n".join(form.problems), "text/plain; charset=utf-8")
