"""Reads the database for all the task pages that are open, in batches.

Those who ask while one batch is read share the next, so a busier server needs no more queries.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID
from weakref import WeakKeyDictionary

from channels.db import database_sync_to_async
from django.contrib.sessions.models import Session
from django.core.exceptions import PermissionDenied

from agent_worker.events import HostSeen, Notice, UserMessage
from webapp.accounts.models import User
from webapp.threads import transcript
from webapp.threads.models import Thread, visible_threads
from webapp.threads.record import read_events

ACCESS_SECONDS = 2
"""How long a socket can outlive its person's session or membership."""
MAX_BATCH = 50
PAUSE_SECONDS = 0.02


@dataclass
class Watcher:
    user: User
    session: str
    thread: UUID
    cursor: int
    checked_at: float = field(default_factory=time.monotonic)


@dataclass
class Reading:
    head: str = ""
    entries: Sequence[transcript.Entry] = ()
    cursor: int = 0
    settled: int = 0
    """The last of these events that ends the live text before it."""
    more: bool = False
    erased: bool = False


class _Reader:
    def __init__(self) -> None:
        self._asked: list[tuple[Watcher, asyncio.Future[Reading | None]]] = []
        self._task: asyncio.Task[None] | None = None

    def ask(self, watcher: Watcher) -> asyncio.Future[Reading | None]:
        answer: asyncio.Future[Reading | None] = asyncio.Future()
        self._asked.append((watcher, answer))
        self._task = self._task or asyncio.create_task(self._serve())
        return answer

    async def _serve(self) -> None:
        read = database_sync_to_async(read_all, thread_sensitive=False)
        while self._asked:
            batch, self._asked = self._asked[:MAX_BATCH], self._asked[MAX_BATCH:]
            outcome = await asyncio.gather(read([w for w, _ in batch]), return_exceptions=True)
            for number, (_, answer) in enumerate(batch):
                if not answer.done() and isinstance(outcome[0], BaseException):
                    answer.set_exception(outcome[0])
                elif not answer.done() and isinstance(outcome[0], list):
                    answer.set_result(outcome[0][number])
            await asyncio.sleep(PAUSE_SECONDS)
        self._task = None


_readers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Reader] = WeakKeyDictionary()


async def read(watcher: Watcher) -> Reading:
    """What has come after the watcher's cursor. Raises PermissionDenied once access is lost."""
    reading = await _readers.setdefault(asyncio.get_running_loop(), _Reader()).ask(watcher)
    if reading is None:
        raise PermissionDenied
    return reading


def read_all(watchers: Sequence[Watcher]) -> list[Reading | None]:
    allowed = [_place(each) for each in _still_allowed(watchers)]
    related = ("repository", "model__provider", "checkpoint", "created_by", "turn", "team")
    threads = Thread.objects.select_related(*related).in_bulk({pk for pk, _ in allowed})
    heads = {pk: transcript.head(each) for pk, each in threads.items() if not each.erased_at}
    readings = {
        (pk, cursor): _read(threads[pk], cursor, heads[pk]) if pk in heads else Reading(erased=True)
        for pk, cursor in set(allowed)
    }
    return [readings[_place(each)] if each.checked_at else None for each in watchers]


def _place(watcher: Watcher) -> tuple[UUID, int]:
    return watcher.thread, watcher.cursor


def _still_allowed(watchers: Sequence[Watcher]) -> list[Watcher]:
    now = time.monotonic()
    due = [each for each in watchers if now - each.checked_at >= ACCESS_SECONDS]
    keys = Session.objects.filter(pk__in=[each.session for each in due])
    signed_in = set(keys.values_list("pk", flat=True))
    by_user = defaultdict(list)
    for each in due:
        by_user[each.user].append(each)
    for user, own in by_user.items():
        seen = visible_threads(user).filter(pk__in=[each.thread for each in own])
        visible = set(seen.values_list("pk", flat=True))
        for each in own:
            each.checked_at = now * (each.session in signed_in and each.thread in visible)
    return [each for each in watchers if each.checked_at]


def _read(thread: Thread, cursor: int, head: str) -> Reading:
    reading = Reading(head, cursor=cursor)
    if cursor < thread.last_event:
        new = read_events(thread, cursor, transcript.EVENTS_A_PAGE)
        reading.entries, reading.cursor = transcript.entries(new), new[-1][0] if new else cursor
        ending = (n for n, event in new if not isinstance(event, UserMessage | Notice | HostSeen))
        reading.settled, reading.more = max(ending, default=0), reading.cursor < thread.last_event
    return reading
