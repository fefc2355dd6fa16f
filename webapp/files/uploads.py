"""Stores the changes that a person sends from a checkout, with a new task or a follow-up."""

from typing import NamedTuple

from django.db import transaction

from agent_worker.errors import TreadleError
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.files.models import Upload
from webapp.files.schemas import SentChanges, SentList
from webapp.providers.models import Model
from webapp.threads import record
from webapp.threads.actions import send_message
from webapp.threads.actions.guards import locked_for
from webapp.threads.models import InboxMessage, Thread


class Changes(NamedTuple):
    """The fields of an `Upload`, and the pack that has its objects."""

    base: str
    head: str
    tree: str
    since: str
    pack: bytes


def start_with_changes(user: User, first: Thread, changes: Changes) -> None:
    """Gives the changes to every attempt of a task, in the transaction that starts it."""
    for thread in record.lock_task(first):
        _store(user, thread, changes, None)


@transaction.atomic
def send_with_changes(
    user: User,
    thread: Thread,
    changes: Changes,
    prompt: str,
    model: Model | None,
    images: list[bytes],
) -> None:
    """Sends a follow-up, whose turn merges the changes before the model reads it."""
    locked = locked_for(user, thread)
    if reason := _why_not(locked):
        raise TreadleError(f"{reason} Nothing was sent.")
    send_message(user, locked, prompt, model, images)
    if (message := locked.inbox.latest("pk")).compact:
        raise TreadleError("/compact cannot carry changes. Send them with a message.")
    _store(user, locked, changes, message)


def _why_not(thread: Thread) -> str:
    if not thread.is_task:
        return "Only an ordinary task takes local changes."
    if thread.under_way:
        return "Local changes cannot be merged during a turn. Wait for it, or stop it."
    if thread.uploads.filter(state=Upload.State.WAITING).exists():
        return "Earlier changes are still waiting. A follow-up without changes merges them."
    if thread.has_unsaved_work:
        return "The task's latest work is not saved, and a merge would lose it. Follow up first."
    return ""


def _store(user: User, thread: Thread, changes: Changes, message: InboxMessage | None) -> None:
    fields = changes._asdict()
    pack = fields.pop("pack")
    event = thread.events.latest("number").number if message else 0
    upload = thread.uploads.create(author=user, message=message, event=event, **fields)
    thread.delete_file(upload.pack_file)  # A transaction that failed can have left it.
    thread.write_file(pack, upload.pack_file)
    audit(user, thread.team, "task.changes_sent", thread.pk)


def sent_changes(thread: Thread) -> SentList:
    rows = thread.uploads.select_related("author").order_by("pk")
    return SentList(items=[_described(row) for row in rows])


def _described(row: Upload) -> SentChanges:
    return SentChanges.model_validate({**vars(row), "author": row.author.display_name})
