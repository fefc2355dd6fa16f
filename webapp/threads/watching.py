"""Reads the database for all the task pages that are open, in batches.

Those who ask while one batch is read share the next, so a busier server needs no more queries.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from uuid import UUID
from weakref import WeakKeyDictionary

from channels.db import database_sync_to_async
from django.contrib.sessions.models import Session
from django.core.exceptions import PermissionDenied
from django.db.models import Exists

from agent_worker.events import HostSeen, Notice, UserMessage
from webapp.accounts.models import User
from webapp.repos.models import visible_repositories
from webapp.threads import transcript
from webapp.threads.models import Thread
from webapp.threads.record import read_events

ACCESS_SECONDS = 2
"""For how long after its person's session or membership has ended a socket can get events."""
MAX_BATCH = 50
PAUSE_SECONDS = 0.02


@dataclass
class Watcher:
    user: User
    session: str
    thread: UUID
    cursor: int


class Access:
    """Who sees which repositories, asked once in a while for each person and not for each page."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[float, set[int]]] = {}

    def allows(self, watcher: Watcher, thread: Thread) -> bool:
        now = time.monotonic()
        until, visible = self._known.get(watcher.session, (0, set()))
        if until < now or thread.repository_id not in visible:
            signed_in = Session.objects.filter(pk=watcher.session)
            found = visible_repositories(watcher.user).filter(Exists(signed_in))
            visible = set(found.values_list("pk", flat=True))
            self._known = {key: each for key, each in self._known.items() if each[0] >= now}
            self._known[watcher.session] = (now + ACCESS_SECONDS, visible)
        return thread.repository_id in visible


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
        self._access = Access()

    def ask(self, watcher: Watcher) -> asyncio.Future[Reading | None]:
        answer: asyncio.Future[Reading | None] = asyncio.Future()
        self._asked.append((watcher, answer))
        self._task = self._task or asyncio.create_task(self._serve())
        return answer

    async def _serve(self) -> None:
        read = database_sync_to_async(read_all, thread_sensitive=False)
        while self._asked:
            batch, self._asked = self._asked[:MAX_BATCH], self._asked[MAX_BATCH:]
            try:
                readings = await read([watcher for watcher, _ in batch], self._access)
                for (_, answer), reading in zip(batch, readings, strict=True):
                    if not answer.done():  # As it is once its socket has closed.
                        answer.set_result(reading)
            except Exception as error:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
            await asyncio.sleep(PAUSE_SECONDS)
        self._task = None


_readers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Reader] = WeakKeyDictionary()


async def read(watcher: Watcher) -> Reading:
    """What has come after the watcher's cursor. Raises PermissionDenied once access is lost."""
    reading = await _readers.setdefault(asyncio.get_running_loop(), _Reader()).ask(watcher)
    if reading is None:
        raise PermissionDenied
    return reading


def read_all(watchers: Sequence[Watcher], access: Access) -> list[Reading | None]:
    related = ("repository", "model__provider", "checkpoint", "created_by", "turn", "team")
    threads = Thread.objects.select_related(*related).in_bulk({each.thread for each in watchers})

    @cache
    def head(thread: Thread) -> str:
        return transcript.head(thread)

    @cache
    def reading(thread: Thread, cursor: int) -> Reading:
        return Reading(erased=True) if thread.erased_at else _read(thread, cursor, head(thread))

    return [
        reading(thread, each.cursor)
        if access.allows(each, thread := threads[each.thread])
        else None
        for each in watchers
    ]


def _read(thread: Thread, cursor: int, head: str) -> Reading:
    reading = Reading(head, cursor=cursor)
    if cursor < thread.last_event:
        new = read_events(thread, cursor, transcript.EVENTS_A_PAGE)
        reading.entries, reading.cursor = transcript.entries(new), new[-1][0] if new else cursor
        ending = (n for n, event in new if not isinstance(event, UserMessage | Notice | HostSeen))
        reading.settled, reading.more = max(ending, default=0), reading.cursor < thread.last_event
    return reading
