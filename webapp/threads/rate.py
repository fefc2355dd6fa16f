"""How fast one person may send messages, so that a script in a loop cannot bury the queue."""

import time

from django.conf import settings
from django.core.cache import cache

from agent_worker.errors import TreadleError
from webapp.accounts.models import User


class TooFast(TreadleError):
    pass


def count_message(user: User) -> None:
    """Messages sent at the same instant can count as one, which is close enough for this."""
    if not (limit := settings.CONFIG.messages_per_minute):
        return
    key, now = f"messages:{user.pk}", time.time()
    since, count = cache.get(key, (now, 0))
    if now - since >= 60:
        since, count = now, 0
    if count >= limit:
        raise TooFast(
            f"One person may send {limit} messages a minute. Try again in {since + 61 - now:.0f} s."
        )
    cache.set(key, (since, count + 1), 120)
