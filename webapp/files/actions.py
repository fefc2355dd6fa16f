"""Saves and deletes a task's files for a person. Each returns once it has been checkpointed."""

import time
from typing import Any

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.files.editing import check_text
from agent_worker.files.reading import clean_path
from agent_worker.files.schemas import READ_ONLY, FileView
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.files.access import ask_sandbox
from webapp.lib.db.connections import release_connection
from webapp.threads.actions import open_sandbox
from webapp.threads.actions.guards import locked_for
from webapp.threads.actions.sandboxes import why_not_open
from webapp.threads.models import Thread
from webapp.threads.sandboxes import state_of

OPENING_SECONDS = 25
POLL_SECONDS = 0.2


class StillOpening(TreadleError):
    """Nothing was changed, and the same request can be made again."""


def save_file(user: User, thread: Thread, path: str, text: str, version: str | None) -> FileView:
    """Writes a file that is still at `version`. Without a version, it creates the file."""
    check_text(text)
    saved = _change(user, thread, "save", path, text=text, version=version)
    audit(user, thread.team, "task.file_saved", thread.pk)
    return FileView.model_validate(saved)


def delete_file(user: User, thread: Thread, path: str, version: str) -> None:
    _change(user, thread, "delete", path, version=version)
    audit(user, thread.team, "task.file_deleted", thread.pk)


def why_not_edit(thread: Thread) -> str:
    if not thread.rules.rights.write:
        return READ_ONLY
    return why_not_open(thread)


def _change(user: User, thread: Thread, action: str, typed: str, **request: object) -> Any:
    with transaction.atomic():
        if reason := why_not_edit(locked_for(user, thread)):
            raise TreadleError(reason)
        if not (path := clean_path(typed)) or typed.endswith("/"):
            raise TreadleError("Name a file, such as docs/notes.md.")
        open_sandbox(user, thread)
    _wait_until_open(thread)
    return ask_sandbox(thread, action, user=user.pk, path=path, **request)


def _wait_until_open(thread: Thread) -> None:
    deadline = time.monotonic() + OPENING_SECONDS
    while (standing := state_of(thread)).state == "opening":
        if time.monotonic() > deadline:
            raise StillOpening("The sandbox is still opening, so nothing was changed. Try again.")
        release_connection()
        time.sleep(POLL_SECONDS)
    if standing.state != "open":
        raise TreadleError(f"The sandbox did not open, so nothing was changed. {standing.reason}")
