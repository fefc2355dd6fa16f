"""Logs that an admin has read someone else's transcript, or that anyone has taken a patch."""

from datetime import timedelta

from django.utils import timezone

from webapp.accounts.audit import audit
from webapp.accounts.models import AuditEntry, Role, User
from webapp.threads.models import Thread

OPENED = "transcript.opened"
ONE_SITTING = timedelta(hours=1)


def note_opening(user: User, thread: Thread) -> None:
    if _is_review(user, thread):
        audit(user, thread.team, OPENED, thread.pk)


def note_reading(user: User, thread: Thread) -> None:
    """Logs it once a sitting for the browser, for the command line and for each token."""
    if _is_review(user, thread):
        way = _way_in(user)
        since = timezone.now() - ONE_SITTING
        entries = AuditEntry.objects.filter(actor=user, action=OPENED, created_at__gt=since)
        noted = entries.filter(target=str(thread.pk)).values_list("details", flat=True)
        if not any(details.get("through") == way.get("through") for details in noted):
            audit(user, thread.team, OPENED, thread.pk, **way)


def note_reading_task(user: User, thread: Thread) -> None:
    """Logs the reading of each of a task's attempts, for what shows the answers of all."""
    for each in thread.race.attempts.all() if thread.race else [thread]:
        note_reading(user, each)


def _way_in(user: User) -> dict[str, str]:
    if user.by_token:  # By its number, since two tokens can have one name.
        return {"through": f"token {user.by_token.pk}"}
    return {} if user.in_browser else {"through": "command line"}


def _is_review(user: User, thread: Thread) -> bool:
    others = thread.created_by_id != user.pk and not thread.erased_at
    # By role, since a token that may only read does not count as an admin's.
    return others and user.memberships.filter(team=thread.team_id, role=Role.ADMIN).exists()


def take_patch(user: User, thread: Thread) -> bytes:
    """Returns the thread's patch, and logs the download."""
    thread.refuse_if_erased()
    audit(user, thread.team, "task.patch_downloaded", thread.pk)
    return thread.patch()
