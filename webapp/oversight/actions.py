"""What an admin changes in review, and the retention policy."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.lib.text import clean_text
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.oversight.models import Note, Review, State
from webapp.threads import record
from webapp.threads.actions.zdr import spread_zdr
from webapp.threads.models import Thread

MAX_NOTE_CHARACTERS = 5000

_FLAGGED_AGAIN = "This task has been flagged again since you opened it. Have a look."
_UNSEEN = (
    "To approve a task, read it and send its `flags_raised` as `flags_seen`. If you did, it has "
    "been flagged again since."
)


@transaction.atomic
def give_verdict(user: User, thread: Thread, verdict: str, flags_seen: int) -> None:
    """Approves or escalates a task. `flags_seen` is the `flags_raised` that the reviewer saw."""
    require(user, thread.team, Role.ADMIN)
    if verdict not in (State.APPROVED, State.ESCALATED):
        raise TreadleError("Choose to approve or to escalate.")
    thread = record.lock(thread)
    review, _ = Review.objects.get_or_create(thread=thread, team_id=thread.team_id)
    if verdict == State.APPROVED:
        if review.flags_raised != flags_seen:
            raise TreadleError(_UNSEEN if user.by_token else _FLAGGED_AGAIN)
        thread.raised_flags.update(approved=True)
    review.state, review.since, review.decided_by = verdict, timezone.now(), user
    review.save()
    audit(user, thread.team, f"review.{verdict}", thread.pk, flags=thread.flags)


@transaction.atomic
def add_note(user: User, thread: Thread, text: str, event: int | None = None) -> Note:
    require(user, thread.team, Role.ADMIN)
    thread, text = record.lock(thread), clean_text(text).strip()
    if thread.erased_at:
        raise TreadleError("This task has been erased, so it can take no notes.")
    if not text:
        raise TreadleError("Write the note first.")
    if len(text) > MAX_NOTE_CHARACTERS:
        raise TreadleError(f"A note can have up to {MAX_NOTE_CHARACTERS:,} characters.")
    if event is not None and not 1 <= event <= thread.last_event:
        raise TreadleError("This task has no such item.")
    text = record.masker_for(thread).mask(text)
    audit(user, thread.team, "review.note_added", thread.pk, event=event)
    return thread.notes.create(author=user, event=event, sealed_text=thread.key.seal(text))


@transaction.atomic
def delete_note(user: User, note: Note) -> None:
    require(user, note.thread.team, Role.ADMIN)
    if note.author_id != user.pk:
        raise PermissionDenied("Only its author can delete a note.")
    audit(user, note.thread.team, "review.note_deleted", note.thread_id, event=note.event)
    note.delete()


def set_retention(user: User, team: Team, **policy: Any) -> None:
    """Sets a team's retention policy, which applies to existing tasks too."""
    require(user, team, Role.ADMIN)
    changes = {name: value for name, value in policy.items() if getattr(team, name) != value}
    if changes:
        with transaction.atomic():
            Team.objects.filter(pk=team.pk).update(**changes)
            audit(user, team, "team.retention_changed", team.name, **changes)
        team.refresh_from_db()
        spread_zdr()
