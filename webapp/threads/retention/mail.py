"""Tells people of coming erasures. Mail cannot be erased, so it names no task by its title."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.conf import settings
from django.core.mail import send_mail

from webapp.accounts.models import User
from webapp.threads.models import Thread, visible_threads

log = logging.getLogger(__name__)


def mail_warnings(warned: Sequence[tuple[Thread, datetime]]) -> None:
    """Sends one mail to each person. If it fails, the pages still show the warning."""
    if not settings.CONFIG.smtp_url:
        return
    lines: dict[User, list[str]] = defaultdict(list)
    for thread, due in warned:
        user = thread.created_by
        if not user.is_bot and visible_threads(user).filter(pk=thread.pk, listed=True).exists():
            link = settings.SITE_URL + thread.get_absolute_url()
            lines[user].append(f"{thread.repository.name}, on {due:%Y-%m-%d %H:%M} UTC: {link}")
    for user, tasks in lines.items():
        what = f"{len(tasks)} idle tasks" if tasks[1:] else "an idle task"
        body = [
            f"Under your team's retention policy, Treadle will erase {what} of yours:",
            "\n".join(tasks),
            "To keep a task, open it and choose Keep, or send it a message.",
        ]
        try:
            send_mail(f"Treadle will erase {what}", "\n\n".join(body), None, [user.email])
        except OSError as error:
            log.warning("No warning of erasure was mailed to user %s: %s", user.pk, error)
