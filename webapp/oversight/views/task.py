"""The review pages of one thread. None may be cached, so that each reading is in the audit log."""

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role
from webapp.accounts.page_team import show_team
from webapp.lib.parsing import read_number
from webapp.lib.views import errors_as_messages
from webapp.oversight import actions
from webapp.oversight.models import State
from webapp.oversight.review import annotated, listing, model_requests, reading
from webapp.threads.diffs.changes import shown, whole
from webapp.threads.models import Thread, visible_threads
from webapp.threads.read_audit import note_reading
from webapp.threads.render.images import attachment_response, image_response

STEPS_PER_PAGE = 100
ITEMS_PER_PAGE = 200


@require_safe
@never_cache
def task(request: SignedInRequest, pk: UUID) -> HttpResponse:
    # A task with several attempts has an id of its own, which the exports give.
    if listed := visible_threads(request.user).filter(race=pk, listed=True).first():
        return redirect("review_task", _reviewed(request, listed.pk).pk)
    thread = _reviewed(request, pk)
    if thread.erased_at:
        return render(request, "oversight/task.html", {"thread": thread})
    flags, notes = reading.open_transcript(request.user, thread)
    page = annotated.bounds(thread, read_number(request.GET.get("at")) or 1)
    context = {
        "thread": thread,
        "flags": flags,
        "notes": notes,
        "page": page,
        "passages": annotated.passages(thread, page, flags, notes),
    }
    return render(request, "oversight/task.html", context)


@require_safe
@never_cache
def changes(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = _readable(request, pk)
    audit(request.user, thread.team, "transcript.opened", thread.pk, part="changes")
    context = {"thread": thread, "files": shown(whole(thread).diffs)}
    return render(request, "oversight/changes.html", context)


@require_safe
@never_cache
def image(request: SignedInRequest, pk: UUID, name: str) -> HttpResponse:
    thread = _readable(request, pk)
    note_reading(request.user, thread)
    return image_response(thread, name)


@require_safe
@never_cache
def attachment(request: SignedInRequest, pk: UUID, name: str) -> HttpResponse:
    thread = _readable(request, pk)
    note_reading(request.user, thread)
    return attachment_response(thread, name)


@require_safe
@never_cache
def export(request: SignedInRequest, pk: UUID, form: str) -> HttpResponseBase:
    return reading.export_task(request, _reviewed(request, pk), form)


@require_POST
def verdict(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread, given = _reviewed(request, pk), request.POST.get("verdict", "")
    queued = hasattr(thread, "review") and thread.review.state in (State.OPEN, State.ESCALATED)
    following = listing.following(thread.review) if queued else None
    seen, text = read_number(request.POST.get("seen")) or 0, request.POST.get("note", "")
    try:
        if text.strip():  # By itself, so that a refused verdict does not lose it.
            actions.add_note(request.user, thread, text)
        actions.give_verdict(request.user, thread, given, seen)
    except TreadleError as error:
        messages.error(request, str(error))
        return redirect("review_task", pk)
    # Without the title, since a message travels in a cookie.
    by = thread.created_by.display_name
    messages.success(request, f"{State(given).label} {by}'s task in {thread.repository.name}.")
    if not queued:
        return redirect("review_task", pk)
    if following and not request.POST.get("in_list"):
        return redirect("review_task", following.pk)
    selected = f"task-{following.pk}" if following else None
    return redirect(
        reverse("review_queue", query={"state": thread.review.state}, fragment=selected)
    )


@require_POST
def note(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread, event = _reviewed(request, pk), read_number(request.POST.get("event"))
    with errors_as_messages(request):
        actions.add_note(request.user, thread, request.POST.get("note", ""), event)
        return _back_to(thread, event)
    return redirect("review_task", pk)


@require_POST
def delete_note(request: SignedInRequest, pk: UUID, note: int) -> HttpResponse:
    found = get_object_or_404(_reviewed(request, pk).notes, pk=note)
    actions.delete_note(request.user, found)
    return _back_to(found.thread, found.event)


@require_safe
@never_cache
def steps(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = _reviewed(request, pk)
    page = Paginator(model_requests.steps_of(thread), STEPS_PER_PAGE).get_page(
        request.GET.get("page")
    )
    context = {"thread": thread, "page": page, "steps": list(enumerate(page, page.start_index()))}
    return render(request, "oversight/steps.html", context)


@require_safe
@never_cache
def model_request(request: SignedInRequest, pk: UUID, number: int) -> HttpResponse:
    thread = _readable(request, pk)
    step = model_requests.numbered_step(thread, number)
    raw = model_requests.rebuild(thread, step)
    readable = model_requests.readable(raw)
    # The end is what a step adds, so that is the page to begin on.
    pages = Paginator(
        list(enumerate(readable.input, 1)), ITEMS_PER_PAGE, orphans=ITEMS_PER_PAGE // 4
    )
    page = pages.get_page(request.GET.get("page", pages.num_pages))
    audit(request.user, thread.team, "request.opened", thread.pk, step=number)
    context = {
        "thread": thread,
        "step": step,
        "number": number,
        "count": model_requests.steps_of(thread).count(),
        "size": len(raw),
        "readable": readable,
        "page": page,
        "parts": [model_requests.part(position, entry) for position, entry in page],
        "seen": model_requests.already_seen(thread, step),
    }
    return render(request, "oversight/request.html", context)


@require_safe
@never_cache
def raw_request(request: SignedInRequest, pk: UUID, number: int) -> HttpResponse:
    return reading.export_request(request.user, _readable(request, pk), number)


@require_safe
def request_of(request: SignedInRequest, pk: UUID, event: int) -> HttpResponse:
    """Redirects to the request that led to an event, which is the last step stored before it."""
    thread = _readable(request, pk)
    moment = get_object_or_404(thread.events, number=event).created_at
    if number := model_requests.steps_of(thread).filter(created_at__lte=moment).count():
        return redirect("review_request", pk, number)
    return redirect("review_steps", pk)


def _reviewed(request: SignedInRequest, pk: UUID) -> Thread:
    threads = visible_threads(request.user).select_related("team", "review__decided_by")
    thread = get_object_or_404(threads, pk=pk)
    require(request.user, thread.team, Role.ADMIN)
    if "HX-Request" not in request.headers:
        show_team(request.user, thread.team)
    return thread


def _readable(request: SignedInRequest, pk: UUID) -> Thread:
    thread = _reviewed(request, pk)
    if thread.erased_at:
        raise Http404("This task has been erased.")
    return thread


def _back_to(thread: Thread, event: int | None) -> HttpResponse:
    if event is None:
        return redirect("review_task", thread.pk)
    address = reverse("review_task", args=[thread.pk], query={"at": event}, fragment=f"at-{event}")
    return redirect(address)
