"""Who is looking at a task right now. Pages and the command line say so every ten seconds."""

from django.core.cache import cache

from webapp.accounts.models import User
from webapp.notifications.channels import channel_for
from webapp.notifications.models import Kind
from webapp.threads.models import Thread

WATCH_SECONDS = 25


def watching_matters(user: User, thread: Thread) -> bool:
    """Says whether the user would otherwise be told that the task needs them."""
    return channel_for(user, thread.team, Kind.NEEDS_YOU) is not None


def note_watching(user: User, thread: Thread) -> None:
    if watching_matters(user, thread):
        cache.set(_key(user, thread), True, WATCH_SECONDS)


def is_watching(user: User, thread: Thread) -> bool:
    return bool(cache.get(_key(user, thread)))


def _key(user: User, thread: Thread) -> str:
    return f"watching:{user.pk}:{thread.task_id}"
