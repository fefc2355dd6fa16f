from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.http import require_POST, require_safe

from webapp.accounts.access import SignedInRequest, current_team, has_role
from webapp.accounts.models import Role
from webapp.forms import errors_on
from webapp.threads import actions, transcript
from webapp.threads.changes import shown_files
from webapp.threads.forms import MessageForm, TaskForm
from webapp.threads.models import Thread, visible_threads


def _thread(request: SignedInRequest, pk: UUID) -> Thread:
    return get_object_or_404(visible_threads(request.user), pk=pk)


def home(request: SignedInRequest) -> HttpResponse:
    user = request.user
    team = current_team(user)
    form = TaskForm(request.POST or None, team)
    if form.is_valid():
        with errors_on(form):
            return redirect(actions.start_thread(user, **form.cleaned_data))
    real = user.threads.filter(team=team).exclude(repository__url="")
    if last := real.order_by("-created_at").first():
        form.initial = {"repository": last.repository_id, "model": last.model_id}
    context = {
        "form": form,
        "list": transcript.task_list(user, team.pk, request.GET.get("page")),
        "can_write": has_role(user, team, Role.MEMBER),
        "is_admin": has_role(user, team, Role.ADMIN),
    }
    return render(request, "threads/home.html", context)


@require_safe
def task(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = _thread(request, pk)
    context = transcript.page(thread, thread.last_event) | {
        "thread": thread,
        "head": transcript.head(thread),
        "form": MessageForm(None, thread.team),
        "can_write": has_role(request.user, thread.team, Role.MEMBER),
    }
    return render(request, "threads/task.html", context)


@require_safe
def earlier(request: SignedInRequest, pk: UUID, last: int) -> HttpResponse:
    thread = _thread(request, pk)
    context = transcript.page(thread, min(last, thread.last_event)) | {"thread": thread}
    return render(request, "threads/_entries.html", context)


@require_safe
def changes(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = _thread(request, pk)
    context = {"thread": thread, "files": shown_files(thread.patch())}
    return render(request, "threads/_changes.html", context)


@require_safe
def patch(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = _thread(request, pk)
    name = f"{slugify(thread.title)[:50].strip('-') or 'treadle'}.patch"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(thread.patch(), "text/x-diff", headers=headers)


@require_POST
def message(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = _thread(request, pk)
    form = MessageForm(request.POST, thread.team)
    if form.is_valid():
        with errors_on(form):
            actions.send_message(request.user, thread, **form.cleaned_data)
    return _outcome(form)


@require_POST
def retry(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = _thread(request, pk)
    form = MessageForm(request.POST, thread.team)
    if form.is_valid():
        with errors_on(form):
            actions.retry_turn(request.user, thread, form.cleaned_data["model"])
    return _outcome(form)


@require_POST
def stop(request: SignedInRequest, pk: UUID) -> HttpResponse:
    actions.stop_turn(request.user, _thread(request, pk))
    return HttpResponse(status=204)


def _outcome(form: MessageForm) -> HttpResponse:
    """The page learns of success through its websocket, so only a refusal has words."""
    if not form.errors:
        return HttpResponse(status=204)
    text = " ".join(str(error) for errors in form.errors.values() for error in errors)
    return HttpResponse(text, "text/plain; charset=utf-8", status=422)
