"""Lets tasks that were submitted together share one fetch of their repository."""

import time
from typing import NamedTuple

from django.db.models import QuerySet

from agent_worker.lib.stop import Stop
from agent_worker.workspace.remote import Listing
from webapp.lib.db.prepared import prepared
from webapp.repos.source import Source
from webapp.threads.models import Thread, Turn

SHARE_SECONDS = 5


class _Fetch(NamedTuple):
    until: float
    last_turn: int
    """The newest as the fetch began. Ids only grow, so they tell the order without a clock."""
    listing: Listing


_recent: dict[tuple[int, str], _Fetch] = {}


def fetch_for(thread: Thread, source: Source, stop: Stop) -> Listing:
    """Fetches, unless this process has just done so, and began after the turn was queued.

    Either way, the listing has all that was pushed before the task was submitted.
    """
    assert thread.turn_id
    now, key = time.monotonic(), (thread.repository_id, thread.repository.url)
    for each, fetch in _recent.copy().items():
        if fetch.until < now:
            _recent.pop(each, None)
    if (shared := _recent.get(key)) and thread.turn_id <= shared.last_turn:
        source.whole.adopt(shared.listing)
        return shared.listing
    (last_turn,) = _last_turn()
    listing = source.fetch(stop)
    _recent[key] = _Fetch(now + SHARE_SECONDS, last_turn, listing)
    return listing


@prepared
def _last_turn() -> QuerySet[Turn, int]:
    return Turn.objects.order_by("-pk").values_list("pk", flat=True)[:1]
