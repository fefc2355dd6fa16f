"""The pages and panes that show threads. No browser may cache one that an erasure must reach."""

from contextlib import suppress
from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from webapp.accounts.access import SignedInRequest, current_team, has_role, require
from webapp.accounts.models import Role
from webapp.accounts.page_team import FIELD, show_team
from webapp.environments.views import saved_form, show_form
from webapp.lib.forms import errors_on
from webapp.lib.parsing import read_number
from webapp.pages.forms import MessageForm, OptionsForm, RulesForm, TaskForm
from webapp.pages.task_list import STATUSES, render_list
from webapp.repos.file_names import best_matches, names_of
from webapp.repos.models import visible_repositories
from webapp.repos.views import managed_repository
from webapp.saved_tasks.models import Run
from webapp.saved_tasks.present import by_name
from webapp.threads import actions, estimates
from webapp.threads.actions.zdr import set_repository_zdr
from webapp.threads.budgets import why_no_turn
from webapp.threads.diffs import changes
from webapp.threads.models import Thread, find_thread, names_all_attempts
from webapp.threads.read_audit import note_opening, note_reading, take_patch
from webapp.threads.render import transcript
from webapp.threads.render.chart import chart
from webapp.threads.render.images import attachment_response, image_response
from webapp.threads.retention import policy
from webapp.threads.retention.policy import why_not_erase
from webapp.threads.retention.zdr import why_not_turn_on


def visible_thread(request: SignedInRequest, pk: UUID, *, erased_too: bool = False) -> Thread:
    """Finds a thread by its id, or by its task's once an attempt is picked."""
    thread = visible_task(request, pk)
    if (thread.erased_at and not erased_too) or names_all_attempts(pk, thread):
        raise Http404
    return thread


def visible_task(request: SignedInRequest, pk: UUID) -> Thread:
    """Finds a thread by its id or its task's. Before a pick, the first attempt stands for all."""
    try:
        return find_thread(request.user, pk)
    except Thread.DoesNotExist:
        raise Http404 from None


def thread_to_read(request: SignedInRequest, pk: UUID) -> Thread:
    thread = visible_thread(request, pk)
    note_reading(request.user, thread)
    return thread


@require_safe
@never_cache
def home(request: SignedInRequest) -> HttpResponse:
    user = request.user
    team = current_team(user)
    query = {name: request.GET.get(name, "") for name in request.GET if name != FIELD}
    tasks = render_list(user, team.pk, query)
    if request.headers.get("HX-Target") == "tasks":
        return HttpResponse(tasks)
    form = TaskForm(None, user, team)
    real = user.threads.filter(team=team, listed=True).exclude(repository__url="")
    real = real.exclude(pk__in=Run.objects.exclude(thread=None).values("thread"))
    if last := real.order_by("-created_at").first():
        form.initial = {"repository": last.repository_id, "model": last.model_id}
    with_zdr = team.repositories.filter(zdr=True)
    context = {
        "form": form,
        "under_zdr": [each for each in form.repositories if team.zdr or each.shares_zdr(with_zdr)],
        "rules": RulesForm(),
        "saved_tasks": by_name(user, team),
        "list": tasks,
        "query": query,
        "statuses": {name: label for name, (label, _) in STATUSES.items()},
        "team": team,
        "no_turn": why_no_turn(team, user.pk),
        "can_write": has_role(user, team, Role.MEMBER),
        "is_admin": has_role(user, team, Role.ADMIN),
    }
    return render(request, "threads/home.html", context)


@require_safe
@never_cache
def estimate(request: SignedInRequest) -> HttpResponse:
    """Says what the attempts chosen in the composer may cost. For a single one it is empty."""
    form = TaskForm(request.GET, request.user, current_team(request.user, Role.MEMBER))
    context = {}
    if form.is_valid() and (chosen := form.cleaned_data)["rivals"]:
        found = estimates.estimate_all([chosen["model"], *chosen["rivals"]], chosen["repository"])
        headline, *lines = estimates.describe(found)
        context = {"headline": headline, "lines": lines}
    return render(request, "threads/_estimate.html", context)


@require_safe
@never_cache
def task(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_task(request, pk)
    if thread.pk != pk:
        race = None if thread.erased_at else thread.open_race
        return redirect((race or thread).get_absolute_url())
    show_team(request.user, thread.team)
    if thread.erased_at:
        can_write = has_role(request.user, thread.team, Role.MEMBER)
        return render(request, "threads/erased.html", {"thread": thread, "can_write": can_write})
    note_opening(request.user, thread)
    context = {
        "pages": transcript.first_pages(thread, read_number(request.GET.get("at")) or 0),
        "thread": thread,
        "head": transcript.head(thread),
        "form": MessageForm(None, thread),
        "placeholder": "Ask about the review" if thread.is_review else "Ask for more, or for a fix",
        "can_write": has_role(request.user, thread.team, Role.MEMBER) and not thread.is_isolated,
        "can_allow_for_repository": has_role(request.user, thread.team, Role.ADMIN)
        and not actions.why_not_for_repository(thread),
    }
    return render(request, "threads/task.html", context)


@require_safe
@never_cache
def earlier(request: SignedInRequest, pk: UUID, last: int) -> HttpResponse:
    thread = thread_to_read(request, pk)
    after, gap_end = (read_number(request.GET.get(name)) or 0 for name in ("after", "gap"))
    last, gap_end = (min(each, thread.last_event) for each in (last, gap_end))
    page = transcript.page(thread, last, after, gap_end)
    return render(request, "threads/_entries.html", {"thread": thread, "page": page})


@require_safe
@never_cache
def file_names(request: SignedInRequest, pk: int) -> HttpResponse:
    """Suggests files for `@` in a message. With `task`, they are as that task has left them."""
    repository = get_object_or_404(visible_repositories(request.user), pk=pk)
    require(request.user, repository.team, Role.MEMBER)
    names = set(names_of(repository) or [])
    with suppress(ValueError):
        diffs = changes.whole(thread_to_read(request, UUID(request.GET.get("task", "")))).diffs
        names -= {diff.old_path for diff in diffs}
        names |= {diff.path for diff in diffs if diff.change != "deleted"}
    found = best_matches(names, request.GET.get("q", ""))
    return JsonResponse({"names": found, "known": bool(names)})


@require_safe
@never_cache
def patch(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    name = f"{slugify(thread.title)[:50].strip('-') or 'treadle'}.patch"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(take_patch(request.user, thread), "text/x-diff", headers=headers)


@require_safe
def context(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    return render(request, "threads/_context.html", {"thread": thread, "chart": chart(thread)})


@require_safe
@never_cache
def options(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    form = OptionsForm(initial=thread.rules.model_dump(), auto_id="rule_%s")
    if thread.zdr:
        form.initial["web_search"], form.fields["web_search"].disabled = False, True
        form.fields["web_search"].help_text = "Off, as this task has zero data retention."
    context = {
        "thread": thread,
        "form": form,
        "erased_on_close": policy.erased_on_close(thread),
        "idle_days": policy.idle_days(thread.team, thread.zdr),
        "no_zdr": why_not_turn_on(request.user, thread),
        "no_archive": policy.why_not_archive(request.user, thread),
        "no_erase": why_not_erase(request.user, thread),
    }
    return render(request, "threads/_options.html", context)


@require_safe
@never_cache
def image(request: SignedInRequest, pk: UUID, name: str) -> HttpResponse:
    return image_response(thread_to_read(request, pk), name)


@require_safe
@never_cache
def attachment(request: SignedInRequest, pk: UUID, name: str) -> HttpResponse:
    return attachment_response(thread_to_read(request, pk), name)


@require_POST
def try_environment(request: SignedInRequest, pk: int) -> HttpResponse:
    """Saves the environment's form first, so that what is tried is what is on the page."""
    form = saved_form(request, pk)
    if form.is_valid():
        with errors_on(form):
            return redirect(actions.try_environment(request.user, form.environment.repository))
    return show_form(request, form)


@require_POST
def repository_zdr(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = managed_repository(request, pk)
    set_repository_zdr(request.user, repository, on="off" not in request.POST)
    state = "on" if repository.zdr else "off for new tasks"
    messages.success(request, f"Zero data retention is {state} in {repository.name}.")
    return redirect("repository", pk)
