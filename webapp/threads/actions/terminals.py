"""Lets a person into a task's terminal. The worker that keeps the sandbox runs it."""

from django.db import transaction

from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.threads.actions.guards import locked_for
from webapp.threads.actions.sandboxes import open_sandbox
from webapp.threads.models import Thread


@transaction.atomic
def open_terminal(user: User, thread: Thread, *, resuming: bool = False) -> None:
    """Audits the opening, and asks for a sandbox unless an earlier terminal is to go on."""
    thread = locked_for(user, thread)
    if not resuming:
        open_sandbox(user, thread)
    audit(user, thread.team, "terminal.resumed" if resuming else "terminal.opened", thread.pk)
