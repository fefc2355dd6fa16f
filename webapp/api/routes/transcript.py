"""Serves a task's events, images and attachments."""

from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse, StreamingHttpResponse
from ninja import Header, Query, Router
from pydantic import BaseModel, Field

from agent_worker.events import Attachment
from webapp.accounts.access import SignedInRequest
from webapp.api import present, schemas
from webapp.api.access import readable
from webapp.api.bodies import MAX_NUMBER
from webapp.api.feed import Feed
from webapp.api.streaming import event_stream
from webapp.threads.models import Thread, find_thread, names_all_attempts
from webapp.threads.read_audit import note_reading_task
from webapp.threads.render.images import attachment_response, image_response

router = Router(tags=["Events"])


def answers_with(kind: str, shape: str = "string") -> dict[str, Any]:
    """Declares in the OpenAPI document that an operation answers with this media type."""
    return {"responses": {200: {"content": {kind: {"schema": {"type": shape}}}}}}


class Start(BaseModel):
    after: int = Field(0, ge=0, le=MAX_NUMBER, description="The last number that you have.")
    turn: Literal["current"] | None = Field(None, description="Leave out the earlier turns.")

    def cursor(self, thread: Thread) -> int:
        return max(self.after, present.start_of_turn(thread) if self.turn else 0)


class Stretch(Start):
    limit: int = Field(200, ge=1, le=1000)


class Stream(Start):
    until: Literal["idle"] | None = Field(
        None, description="End once the task's turn has ended or waits for approval."
    )


@router.get("/tasks/{uuid:task_id}/events", response=schemas.Events)
def list_events(request: SignedInRequest, task_id: UUID, wanted: Query[Stretch]) -> schemas.Events:
    """Lists a task's events in order. They are numbered from 1, without gaps."""
    thread = readable(request, task_id)
    return present.events(thread, wanted.cursor(thread), wanted.limit)


@router.get("/tasks/{uuid:task_id}/stream", openapi_extra=answers_with("text/event-stream"))
def stream_events(
    request: SignedInRequest,
    task_id: UUID,
    wanted: Query[Stream],
    last: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, le=MAX_NUMBER)] = None,
) -> StreamingHttpResponse:
    """Streams a task as server-sent events. `Last-Event-ID` overrides `after` and `turn`.

    A `message` event is a NumberedEvent. A `task` event is the Task, sent after the events so far
    and after each change. An `error` event ends the stream when the token or the access to the task
    is gone. A task with several attempts has only `task` events until the pick, and then the
    picked attempt's events from its first.
    """
    thread = find_thread(request.user, task_id)
    note_reading_task(request.user, thread)
    secret = request.headers["Authorization"].partition(" ")[2]
    after = wanted.cursor(thread) if last is None else last
    if names_all_attempts(task_id, thread):
        after = 0
    feed = Feed(secret, task_id, thread, after, until_idle=wanted.until == "idle")
    return event_stream(request, feed.chunks())


@router.get("/tasks/{uuid:task_id}/images/{slug:name}", openapi_extra=answers_with("image/*"))
def get_image(request: SignedInRequest, task_id: UUID, name: str) -> HttpResponse:
    """Returns an image that an event or a screenshot names."""
    return image_response(readable(request, task_id), name)


@router.get("/tasks/{uuid:task_id}/attachments", response=schemas.Page[Attachment])
def list_attachments(request: SignedInRequest, task_id: UUID) -> schemas.Page[Attachment]:
    """Lists the pictures and files that the agent has handed over, newest message first."""
    return present.attachments(readable(request, task_id))


@router.get(
    "/tasks/{uuid:task_id}/attachments/{slug:name}",
    openapi_extra=answers_with("application/octet-stream"),
)
def get_attachment(request: SignedInRequest, task_id: UUID, name: str) -> HttpResponse:
    """Returns the content of the attachment with this `id`."""
    return attachment_response(readable(request, task_id), name)
