"""Who is looking at a task right now. Pages and the command line say so every ten seconds."""

from uuid import UUID

from django.core.cache import cache

from webapp.accounts.models import User

WATCH_SECONDS = 25


def note_watching(user: User, task_id: UUID) -> None:
    cache.set(f"watching:{user.pk}:{task_id}", True, WATCH_SECONDS)


def is_watching(user: User, task_id: UUID) -> bool:
    return bool(cache.get(f"watching:{user.pk}:{task_id}"))
