"""A task's changes: as a patch, and file by file."""

from typing import Literal
from uuid import UUID

from django.http import HttpResponse
from ninja import Query, Router

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest
from webapp.api import bodies, schemas
from webapp.api.access import one_thread, readable
from webapp.api.routes.transcript import answers_with
from webapp.files.schemas import SentList
from webapp.files.uploads import sent_changes
from webapp.threads.diffs import changes
from webapp.threads.diffs.file_lines import all_lines
from webapp.threads.read_audit import take_patch

router = Router(tags=["Changes"])


class File(schemas.Shape):
    id: str
    path: str
    old_path: str
    change: Literal["added", "deleted", "renamed", "modified"]
    binary: bool
    added: int
    removed: int
    hunks: str | None
    """In unified format, with secrets masked. Null if the file's diff is too large."""


class Files(schemas.Shape):
    files: list[File]
    left_out: int
    """The number of further files that are only in the full diff."""
    base_moved: bool
    """The turn merged a newer base, so these are all the task's changes at that point."""


class Lines(schemas.Shape):
    lines: list[str]
    """The lines, without line breaks and with secrets masked."""
    total: int
    """The number of lines in the file."""


@router.get("/tasks/{uuid:task_id}/diff", openapi_extra=answers_with("text/x-diff"))
def get_diff(request: SignedInRequest, task_id: UUID) -> HttpResponse:
    """Returns the whole diff from `base_commit`, for `git apply`. Each download is audited."""
    thread = one_thread(request, task_id)
    return HttpResponse(take_patch(request.user, thread), "text/x-diff")


@router.get("/tasks/{uuid:task_id}/changes", response=Files)
def get_changes(
    request: SignedInRequest, task_id: UUID, turn: Query[bodies.Number | None] = None
) -> Files:
    """Returns the changed files of the whole task, or of the `turn` with that id."""
    thread = readable(request, task_id)
    found = changes.of_turn(thread, thread.turns.get(pk=turn).pk) if turn else changes.whole(thread)
    files = [_file(each) for each in changes.shown(found.diffs)]
    return Files(files=files, left_out=len(found.diffs) - len(files), base_moved=found.base_moved)


@router.get("/tasks/{uuid:task_id}/changes/{slug:file_id}/lines", response=Lines)
def get_lines(
    request: SignedInRequest,
    task_id: UUID,
    file_id: str,
    start: Query[bodies.Number | None] = None,
    end: Query[bodies.Number | None] = None,
    turn: Query[bodies.Number | None] = None,
) -> Lines:
    """Returns a changed file's lines from `start` to `end`, including those outside its hunks.

    The lines are as the task, or the `turn` with that id, left them. One response has at most
    10,000.
    """
    thread = readable(request, task_id)
    if not (file := changes.one_file(thread, turn, file_id)):
        raise TreadleError("The diff has no such file. Name one by the id that `changes` gives.")
    lines = list(all_lines(thread, turn, file.diff).values())
    return Lines(lines=lines[(start or 1) - 1 : end][: changes.MAX_FILE_ROWS], total=len(lines))


@router.get("/tasks/{uuid:task_id}/uploads", response=SentList)
def list_uploads(request: SignedInRequest, task_id: UUID) -> SentList:
    """Lists the local `changes` that came with the task's messages, and what became of them."""
    return sent_changes(readable(request, task_id))


def _file(shown: changes.ShownFile) -> File:
    diff = shown.diff
    return File(
        id=shown.id,
        path=diff.path,
        old_path=diff.old_path,
        change=diff.change,
        binary=diff.binary,
        added=diff.added,
        removed=diff.removed,
        hunks=None if shown.too_large else diff.body.decode(errors="replace"),
    )
