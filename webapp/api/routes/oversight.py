"""The admins' review of transcripts: the list, the queue, verdicts, notes and exports."""

from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import reverse
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from webapp.accounts.access import SignedInRequest
from webapp.accounts.models import Team
from webapp.api.access import managed_team, one_thread
from webapp.api.bodies import Text
from webapp.api.forms import as_typed, require_valid
from webapp.api.paging import Paging, checked_cursor
from webapp.api.routes.transcript import answers_with
from webapp.api.routes.usage import Scope
from webapp.api.schemas import Named, Page
from webapp.api.schemas.oversight import (
    FoundTask,
    NewNote,
    OversightDetail,
    OversightTask,
    OversightVerdict,
    ReviewNote,
    ReviewState,
    SearchMatch,
)
from webapp.oversight import actions
from webapp.oversight.forms import FilterForm
from webapp.oversight.models import Note, Review
from webapp.oversight.review import listing, reading
from webapp.oversight.search.matches import Result
from webapp.threads.models import Thread

router = Router(tags=["Oversight"])

ONE = "/oversight/tasks/{uuid:task_id}"


def _choice(name: str) -> Any:
    """Declares a filter with the choices of the page's field, which also checks it."""
    field: Any = FilterForm.base_fields[name]
    return Field("", json_schema_extra={"enum": [str(value) for value, _ in field.choices]})


class Search(Scope):
    q: Text = Field("", description="Words, a phrase in quotes, a path or a host.")
    kind: Text = _choice("kind")
    status: Text = _choice("status")
    flag: Text = _choice("flag")


class PagedSearch(Paging, Search):
    pass


class Export(BaseModel):
    format: Literal["jsonl", "md"] = "jsonl"


class Queue(Paging):
    state: ReviewState = "open"


@router.get("/oversight/tasks", response=Page[FoundTask])
def search_transcripts(request: SignedInRequest, wanted: Query[PagedSearch]) -> Page[FoundTask]:
    """Lists all the team's tasks, newest first.

    With `q` they are ordered by their newest match, and a task can come again on a later page.
    """
    team = managed_team(request)
    form = _valid_form(team, wanted)
    with checked_cursor():
        found, cursor = reading.find_tasks(request.user, team, form, wanted.cursor, wanted.limit)
    return Page[FoundTask](items=[_found(each) for each in found], next=cursor or None)


@router.get("/oversight/tasks/export", openapi_extra=answers_with("text/csv"))
def export_tasks(request: SignedInRequest, wanted: Query[Search]) -> StreamingHttpResponse:
    """Downloads every task that matches, as CSV."""
    team = managed_team(request)
    return reading.export_tasks(request, team, _valid_form(team, wanted))


@router.get("/oversight/queue", response=Page[OversightTask])
def list_queue(request: SignedInRequest, wanted: Query[Queue]) -> Page[OversightTask]:
    """Lists the tasks in one state. The oldest come first, except among the approved."""
    team = managed_team(request)
    with checked_cursor():
        threads, cursor = listing.queue_page(team, wanted.state, wanted.cursor, wanted.limit)
    items = [OversightTask(**_facts(each)) for each in threads]
    return Page[OversightTask](items=items, next=cursor or None)


@router.get(ONE, response=OversightDetail)
def get_flags_and_notes(request: SignedInRequest, task_id: UUID) -> OversightDetail:
    """Returns a task with its flags and notes. Each call is audited as opening its transcript."""
    thread = _reviewed(request, task_id)
    # Before the flags are read, so that it never counts one that is not shown.
    raised = thread.review.flags_raised if hasattr(thread, "review") else 0
    flags, notes = ([], []) if thread.erased_at else reading.open_transcript(request.user, thread)
    return OversightDetail(
        **_facts(thread), raised_flags=flags, flags_raised=raised, notes=[_note(n) for n in notes]
    )


@router.post(ONE + "/verdict", response=OversightTask)
def give_verdict(request: SignedInRequest, task_id: UUID, body: OversightVerdict) -> OversightTask:
    """Approves or escalates a task. That changes only its place in the queue."""
    actions.give_verdict(request.user, _reviewed(request, task_id), body.verdict, body.flags_seen)
    return OversightTask(**_facts(_reviewed(request, task_id)))


@router.post(ONE + "/notes", response={201: ReviewNote})
def add_note(request: SignedInRequest, task_id: UUID, body: NewNote) -> Status[ReviewNote]:
    thread = _reviewed(request, task_id)
    thread.refuse_if_erased()
    return Status(201, _note(actions.add_note(request.user, thread, body.text, body.event)))


@router.delete(ONE + "/notes/{int:note_id}", response={204: None})
def delete_note(request: SignedInRequest, task_id: UUID, note_id: int) -> Status[None]:
    """Deletes a note of your own."""
    thread = _reviewed(request, task_id)
    thread.refuse_if_erased()
    actions.delete_note(request.user, thread.notes.get(pk=note_id))
    return Status(204, None)


@router.get(
    ONE + "/requests/{int:number}", openapi_extra=answers_with("application/json", "object")
)
def get_model_request(request: SignedInRequest, task_id: UUID, number: int) -> HttpResponse:
    """Downloads the request of the step with this `number`, exactly as it was sent."""
    thread = _reviewed(request, task_id)
    thread.refuse_if_erased()
    return reading.export_request(request.user, thread, number)


@router.get(ONE + "/export", openapi_extra=answers_with("*/*"))
def export_task(
    request: SignedInRequest, task_id: UUID, wanted: Query[Export]
) -> StreamingHttpResponse:
    """Downloads a transcript with its flags and notes, as JSON Lines or Markdown."""
    return reading.export_task(request, _reviewed(request, task_id), wanted.format)


def _valid_form(team: Team, wanted: Search) -> FilterForm:
    require_valid(form := FilterForm(as_typed(wanted.model_dump()), team))
    return form


def _reviewed(request: SignedInRequest, task_id: UUID) -> Thread:
    managed_team(request)
    return one_thread(request, task_id)


def _facts(thread: Thread) -> dict[str, Any]:
    same = ("title", "repository", "model", "status", "cost", "zdr", "created_at", "erased_at")
    review = thread.review if hasattr(thread, "review") else Review()
    return {name: getattr(thread, name) for name in same} | {
        "id": thread.pk,
        "task": thread.task_id,
        "attempt": thread.attempt or None,
        "url": settings.SITE_URL + reverse("review_task", args=[thread.pk]),
        "person": Named(id=thread.created_by_id, name=thread.created_by.display_name),
        "outcome": thread.outcome.value,
        "usage": thread,
        "flags": thread.flags,
        "state": review.state or None,
        "state_since": review.since if review.state else None,
        "decided_by": review.decided_by.display_name if review.decided_by else None,
    }


def _found(result: Result) -> FoundTask:
    matches = [
        SearchMatch(event=each.event, kind=each.kind, text="".join(text for text, _ in each.parts))
        for each in result.snippets
    ]
    return FoundTask(**_facts(result.thread), matches=matches, more_matches=result.more)


def _note(note: Note) -> ReviewNote:
    return ReviewNote(
        id=note.pk,
        event=note.event,
        author=note.author.display_name,
        text=note.text,
        created_at=note.created_at,
    )
