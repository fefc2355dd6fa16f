"""The pages and panes that show threads."""

from uuid import UUID

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.http import require_POST, require_safe

from agent_worker.images import media_type
from webapp.accounts.access import SignedInRequest, current_team, has_role
from webapp.accounts.models import Role
from webapp.environments.views import saved_form, show_form
from webapp.forms import errors_on
from webapp.threads import actions, transcript
from webapp.threads.changes import shown_files
from webapp.threads.chart import chart
from webapp.threads.forms import MessageForm, RulesForm, TaskForm
from webapp.threads.models import Thread, visible_threads
from webapp.threads.record import masker_for


def visible_thread(request: SignedInRequest, pk: UUID) -> Thread:
    return get_object_or_404(visible_threads(request.user), pk=pk)


@require_safe
def home(request: SignedInRequest) -> HttpResponse:
    user = request.user
    team = current_team(user)
    form = TaskForm(None, team)
    real = user.threads.filter(team=team).exclude(repository__url="")
    if last := real.order_by("-created_at").first():
        form.initial = {"repository": last.repository_id, "model": last.model_id}
    context = {
        "form": form,
        "rules": RulesForm(),
        "list": transcript.task_list(user, team.pk, request.GET.get("page")),
        "can_write": has_role(user, team, Role.MEMBER),
        "is_admin": has_role(user, team, Role.ADMIN),
    }
    return render(request, "threads/home.html", context)


@require_safe
def task(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    context = transcript.page(thread, thread.last_event) | {
        "thread": thread,
        "head": transcript.head(thread),
        "form": MessageForm(None, thread),
        "can_write": has_role(request.user, thread.team, Role.MEMBER),
    }
    return render(request, "threads/task.html", context)


@require_safe
def earlier(request: SignedInRequest, pk: UUID, last: int) -> HttpResponse:
    thread = visible_thread(request, pk)
    context = transcript.page(thread, min(last, thread.last_event)) | {"thread": thread}
    return render(request, "threads/_entries.html", context)


@require_safe
def changes(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    # Lines that the commit already had can hold a secret.
    text = masker_for(thread).mask(thread.patch().decode(errors="surrogateescape"))
    context = {"thread": thread, "files": shown_files(text.encode(errors="surrogateescape"))}
    return render(request, "threads/_changes.html", context)


@require_safe
def patch(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    name = f"{slugify(thread.title)[:50].strip('-') or 'treadle'}.patch"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(thread.patch(), "text/x-diff", headers=headers)


@require_safe
def context(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    return render(request, "threads/_context.html", {"thread": thread, "chart": chart(thread)})


@require_safe
def options(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    form = RulesForm(initial=thread.rules.model_dump(), auto_id="rule_%s")
    return render(request, "threads/_options.html", {"thread": thread, "form": form})


@require_safe
def image(request: SignedInRequest, pk: UUID, name: str) -> HttpResponse:
    try:
        data = visible_thread(request, pk).read_file(name)
    except OSError:
        data = b""
    if not (kind := media_type(data)):
        raise Http404
    return HttpResponse(data, kind, headers={"Cache-Control": "private, no-cache"})


@require_POST
def try_environment(request: SignedInRequest, pk: int) -> HttpResponse:
    """Saves the environment's form first, so that what is tried is what is on the page."""
    form = saved_form(request, pk)
    if form.is_valid():
        with errors_on(form):
            return redirect(actions.try_environment(request.user, form.environment.repository))
    return show_form(request, form)
