"""The pages of saved tasks, and the address of their webhooks."""

from uuid import UUID
from zoneinfo import ZoneInfo

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from webapp.accounts.access import SignedInRequest, current_team, has_role, require
from webapp.accounts.models import Role
from webapp.accounts.page_team import show_team
from webapp.lib.forms import errors_on
from webapp.lib.rate_limit import TooFast
from webapp.lib.views import errors_as_messages
from webapp.saved_tasks import actions, cron, present, webhooks
from webapp.saved_tasks.forms import RunForm, SavedTaskForm, VersionForm, WebhookForm
from webapp.saved_tasks.models import Run, SavedTask, Scheme, Target, visible_saved_tasks
from webapp.saved_tasks.signatures import NotAuthentic
from webapp.saved_tasks.starters import STARTERS

RUNS_A_PAGE = 30


def _saved_for(request: SignedInRequest, pk: UUID, role: Role = Role.MEMBER) -> SavedTask:
    saved = get_object_or_404(visible_saved_tasks(request.user), pk=pk)
    require(request.user, saved.team, role)
    show_team(request.user, saved.team)
    return saved


@require_safe
def list_saved(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user)
    failing = Target.objects.filter(saved_task__team=team, paused=True)
    context = {
        "saved_tasks": present.by_name(request.user, team),
        "partly_paused": set(failing.values_list("saved_task", flat=True)),
        "starters": STARTERS.values(),
        "can_write": has_role(request.user, team, Role.MEMBER),
    }
    return render(request, "saved_tasks/list.html", context)


def new(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.MEMBER)
    starter = STARTERS.get(request.GET.get("starter", ""))
    draft = SavedTask(team=team, **starter.values() if starter else {})
    form = SavedTaskForm(request.POST or None, request.user, draft)
    if form.is_valid():
        with errors_on(form):
            return redirect(actions.create(request.user, team, form.values()))
    return _form_page(request, form, None)


def edit(request: SignedInRequest, pk: UUID) -> HttpResponse:
    saved = _saved_for(request, pk)
    form = SavedTaskForm(request.POST or None, request.user, saved)
    if form.is_valid():
        with errors_on(form):
            return redirect(actions.change(request.user, saved, form.values()))
    return _form_page(request, form, saved)


def _form_page(request: HttpRequest, form: SavedTaskForm, saved: SavedTask | None) -> HttpResponse:
    context = {"form": form, "saved": saved, "time_zones": cron.time_zones()}
    return render(request, "saved_tasks/form.html", context)


@require_safe
@never_cache
def show(request: SignedInRequest, pk: UUID) -> HttpResponse:
    user, saved = request.user, _saved_for(request, pk, Role.VIEWER)
    page = Paginator(present.visible_runs(user, saved), RUNS_A_PAGE).get_page(
        request.GET.get("page")
    )
    info = present.saved_task_info(saved)
    context = {
        "saved": saved,
        "info": info,
        "failing": [each.name for each in info.repositories if each.paused],
        "page": page,
        "runs": present.run_infos(page),
        "run_form": RunForm(None, user, saved),
        "can_write": has_role(user, saved.team, Role.MEMBER),
    }
    with timezone.override(ZoneInfo(saved.time_zone)):
        return render(request, "saved_tasks/show.html", context)


@require_safe
@never_cache
def composer_fields(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Returns the saved task by the names of the composer's fields."""
    saved = _saved_for(request, pk)
    rules = saved.rules.model_dump(exclude={"hosts", "trusted"})
    fields = {"prompt": saved.prompt, "branch": saved.branch, "zdr": saved.zdr, "rules": rules}
    for name in ("repositories", "references"):
        fields[name] = [str(each.pk) for each in getattr(saved, name).all()]
    return JsonResponse(fields | {"model": str(saved.model_id or "")})


@require_POST
def run(request: SignedInRequest, pk: UUID) -> HttpResponse:
    saved = _saved_for(request, pk)
    form = RunForm(request.POST, request.user, saved)
    if not form.is_valid():
        messages.error(request, "A repository is no longer offered. Choose again.")
        return redirect(saved)
    with errors_as_messages(request):
        runs = actions.run_now(request.user, saved, **form.cleaned_data)
        if len(runs) == 1 and runs[0].thread:
            return redirect(runs[0].thread)
        started = sum(each.thread is not None for each in runs)
        level = messages.SUCCESS if started == len(runs) else messages.WARNING
        messages.add_message(
            request, level, f"Started {started} of {len(runs)}. See the runs below."
        )
    return redirect(saved)


@require_POST
def pause(request: SignedInRequest, pk: UUID) -> HttpResponse:
    saved = _saved_for(request, pk)
    with errors_as_messages(request):
        actions.pause(request.user, saved)
    return redirect(saved)


@require_POST
def resume(request: SignedInRequest, pk: UUID) -> HttpResponse:
    saved, form = _saved_for(request, pk), VersionForm(request.POST)
    if form.is_valid():
        with errors_as_messages(request):
            actions.resume(request.user, saved, **form.cleaned_data)
    return redirect(saved)


@require_POST
def delete(request: SignedInRequest, pk: UUID) -> HttpResponse:
    with errors_as_messages(request):
        actions.delete(request.user, _saved_for(request, pk))
    return redirect("saved_tasks")


@never_cache
def webhook(request: SignedInRequest, pk: UUID) -> HttpResponse:
    saved = _saved_for(request, pk)
    initial = {"version": saved.version, "scheme": saved.webhook_scheme or Scheme.STANDARD}
    form = WebhookForm(request.POST or None, initial=initial)
    if form.is_valid():
        with errors_on(form):
            actions.set_webhook(request.user, saved, **form.cleaned_data)
            # Only the redirect's page shows the secret, so that reloading it replaces nothing.
            request.session["new_webhook"] = [str(pk), saved.version + 1]
            return redirect("saved_task_webhook", pk)
    is_new = request.session.pop("new_webhook", None) == [str(pk), saved.version]
    context = {"saved": saved, "form": form, "secret": saved.webhook_secret if is_new else ""}
    return render(request, "saved_tasks/webhook.html", context)


@require_POST
def remove_webhook(request: SignedInRequest, pk: UUID) -> HttpResponse:
    saved = _saved_for(request, pk)
    with errors_as_messages(request):
        actions.remove_webhook(request.user, saved)
    return redirect(saved)


@csrf_exempt
@login_not_required
@require_POST
def receive(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Takes a webhook's message. The answer names no repository and holds no content."""
    if (saved := SavedTask.objects.exclude(webhook_scheme="").filter(pk=pk).first()) is None:
        return JsonResponse({"error": "There is no webhook at this address."}, status=404)
    try:
        runs = webhooks.receive(saved, request.headers, request.body)
    except NotAuthentic as error:
        return JsonResponse({"error": str(error)}, status=401)
    except webhooks.Paused as error:
        return JsonResponse({"error": str(error)}, status=409)
    except TooFast as error:
        return JsonResponse({"error": str(error)}, status=429, headers={"Retry-After": "300"})
    if runs is None:
        return JsonResponse({"repeated": True})
    counts = {state: sum(run.state == state for run in runs) for state in Run.State.values}
    return JsonResponse(counts, status=503 if counts["failed"] == len(runs) else 202)
