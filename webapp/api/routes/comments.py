"""The caller's comments on lines of a task's diff. They are those that the task's page shows."""

from typing import Annotated, Literal
from uuid import UUID

from ninja import Router, Status
from pydantic import Field

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest
from webapp.api import bodies, schemas
from webapp.api.access import perform, writable
from webapp.threads import changes, comments
from webapp.threads.comments import Comment
from webapp.threads.models import Thread
from webapp.threads.reading import note_reading

router = Router(tags=["Comments"])


class NewComment(bodies.Body):
    text: Annotated[bodies.Text, Field(pattern=r"\S", max_length=5000)]
    path: bodies.Text
    line: bodies.Number
    """One that the task's whole diff shows."""
    side: Literal["old", "new"] = "new"
    """`old` counts the lines as the base commit has them."""


@router.get("/tasks/{uuid:task_id}/comments", response=schemas.Page[Comment])
def list_comments(request: SignedInRequest, task_id: UUID) -> schemas.Page[Comment]:
    """Yours that are not yet sent, on one page."""
    thread = writable(request, task_id)
    thread.refuse_if_erased()
    return schemas.Page[Comment](items=comments.unsent_comments(request.user, thread), next=None)


@router.post("/tasks/{uuid:task_id}/comments", response={201: Comment})
def add_comment(request: SignedInRequest, task_id: UUID, body: NewComment) -> Status[Comment]:
    """Nobody else sees it until you send your comments."""
    thread = writable(request, task_id)
    thread.refuse_if_erased()
    note_reading(request.user, thread)  # The answer quotes the line.
    comment = Comment(**body.model_dump(), code=_code_at(thread, body))
    comments.save_comment(request.user, thread, comment)
    return Status(201, comment)


def _code_at(thread: Thread, place: NewComment) -> str:
    diffs = (each for each in changes.whole(thread).diffs if each.path == place.path)
    for line in (line for diff in diffs for hunk in diff.hunks() for line in hunk):
        if place.line == (line.target_line_no if place.side == "new" else line.source_line_no):
            return str(line.value).rstrip("\r\n")
    raise TreadleError(f"The task's diff shows no {place.side} line {place.line} of {place.path}.")


@router.post("/tasks/{uuid:task_id}/send-comments", response=schemas.Task)
def send_comments(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    """Makes one follow-up of all your comments, each with its file, line and code."""
    return perform(request, task_id, comments.send_comments)


@router.delete("/tasks/{uuid:task_id}/comments/{slug:comment_id}", response={204: None})
def delete_comment(request: SignedInRequest, task_id: UUID, comment_id: str) -> Status[None]:
    """One that is gone already is no error."""
    comments.delete_comment(request.user, writable(request, task_id), comment_id)
    return Status(204, None)
