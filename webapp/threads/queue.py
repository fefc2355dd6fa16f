"""Which queued turn may start next: within its team's cap, and with the teams taking turns."""

import sys
from uuid import UUID

from django.core.cache import cache
from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet

from webapp.accounts.models import Team
from webapp.lib.db.prepared import prepared, rows_where
from webapp.threads.models import CLAIMED, Status, Thread

# Several times the sweeper's pause between wake-ups, each of which renews a refusal.
REFUSAL_SECONDS = 12
HEAD = 100
"""How many of a team's queued turns a worker looks at, however long the queue is."""
WAS_INTERRUPTED = Q(turn__crashes__gt=0) | Q(turn__outages__gt=0)
_NO_CAP = sys.maxsize


def startable(team: int | None = None) -> dict[int, list[UUID]]:
    """Returns the head of each team's queue, as far as its cap allows, in order."""
    return {
        pk: list(_queue_of(pk).values_list("pk", flat=True)[: min(room, HEAD)])
        for pk, room in _rooms().items()
        if team in (None, pk)
    }


def interrupted() -> QuerySet[Thread]:
    """Selects the threads whose turn is queued again, after losing a worker or the database."""
    return Thread.objects.filter(WAS_INTERRUPTED, status=Status.QUEUED)


@prepared
def _interrupted_among(pk: UUID) -> QuerySet[Thread, tuple[UUID]]:
    return interrupted().filter(pk=pk).values_list("pk")


def is_interrupted(thread_id: UUID) -> bool:
    return bool(_interrupted_among(thread_id))


def fairest(woken: UUID) -> UUID | None:
    """Returns the thread that a worker should take when it was woken for this one, if any.

    The team with the fewest running tasks goes first, and then the one served longest ago.
    """
    if not (found := rows_where(Thread, pk=woken, status=Status.QUEUED)):
        return None
    own, since, rooms = found[0].team_id, found[0].active_at, _rooms()
    room = rooms.get(own, 0)
    if room != _NO_CAP and _queue_of(own).filter(active_at__lt=since)[:room].count() >= room:
        return None
    if len(rooms) == 1:
        return woken
    running = _running()

    def rank(team: int) -> tuple[int, float, bool]:
        last = Thread.objects.filter(team=team).aggregate(last=Max("claimed_at"))["last"]
        return running.get(team, 0), last.timestamp() if last else 0, team != own

    first = min(rooms, key=rank)
    return woken if first == own else _queue_of(first).values_list("pk", flat=True).first() or woken


def _rooms() -> dict[int, int]:
    """Returns how many more turns each team may start, for those that can start a queued one."""
    caps = dict(_caps_of_waiting_teams())
    running = _running() if any(caps.values()) else {}
    rooms = {team: cap - running.get(team, 0) if cap else _NO_CAP for team, cap in caps.items()}
    return {team: room for team, room in rooms.items() if room > 0}


@prepared
def _caps_of_waiting_teams() -> QuerySet[Team, tuple[int, int | None]]:
    queued = Thread.objects.filter(team=OuterRef("pk"), status=Status.QUEUED)
    return Team.objects.filter(Exists(queued)).values_list("pk", "max_running")


def _queue_of(team: int) -> QuerySet[Thread]:
    return Thread.objects.filter(team=team, status=Status.QUEUED).order_by("active_at")


def note_refusal(thread_id: UUID, shortage: str) -> None:
    """Records, for a short while, why a worker has left the thread in the queue."""
    text = f"This task waits, as the worker's host is {shortage}."
    cache.set(f"refused:{thread_id}", text, REFUSAL_SECONDS)


def why_waiting(thread: Thread) -> str:
    """Says why the team's cap or a worker's host holds a thread back. It is otherwise empty."""
    if thread.status != Status.QUEUED:
        return ""
    return _behind_cap(thread) or cache.get(f"refused:{thread.pk}", "")


def _behind_cap(thread: Thread) -> str:
    if not (cap := thread.team.max_running):
        return ""
    threads = Thread.objects.filter(team=thread.team_id)
    ahead = threads.filter(status=Status.QUEUED, active_at__lt=thread.active_at).count()
    if threads.filter(status__in=CLAIMED).count() + ahead < cap:
        return ""
    place = f"{ahead} {'is' if ahead == 1 else 'are'} queued before it" if ahead else "It is next"
    return f"This task waits, as the team runs at most {cap} at once. {place}."


def _running() -> dict[int, int]:
    claimed = Thread.objects.filter(status__in=CLAIMED)
    return dict(claimed.values_list("team").annotate(Count("pk")))
