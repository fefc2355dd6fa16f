"""Records that an admin has read someone else's transcript."""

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
    """For a page's panes and websocket, which count only where no opening accounts for them."""
    if _is_review(user, thread):
        since = timezone.now() - ONE_SITTING
        entries = AuditEntry.objects.filter(actor=user, action=OPENED, created_at__gt=since)
        if not entries.filter(target=str(thread.pk)).exists():
            audit(user, thread.team, OPENED, thread.pk)


def _is_review(user: User, thread: Thread) -> bool:
    others = thread.created_by_id != user.pk and not thread.erased_at
    # By role, since a token that may only read does not count as an admin's.
    return others and user.memberships.filter(team=thread.team_id, role=Role.ADMIN).exists()
