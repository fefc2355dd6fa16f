"""Reads the database for all the task pages that are open, in batches.

Those who ask while one batch is read share the next, so a busier server needs no more queries.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID
from weakref import WeakKeyDictionary, WeakValueDictionary

from channels.db import database_sync_to_async
from django.contrib.sessions.models import Session
from django.db.models import Exists

from agent_worker.events import Edited, Event, HostSeen, Notice, TerminalCommand, UserMessage
from webapp.accounts.models import User
from webapp.repos.models import visible_repositories
from webapp.threads.live import queries
from webapp.threads.models import Thread
from webapp.threads.render import transcript

ACCESS_SECONDS = 2
"""For how long after its person's session or membership has ended a socket can get events."""
HEAD_SECONDS = 5
MAX_BATCH = 100
PAUSE_SECONDS = 0.04
_NOT_IN_HEAD = ("last_event", "lease_expires", "unsaved_calls")
_HEAD_COLUMNS = [
    *(each.attname for each in Thread._meta.fields if each.name not in _NOT_IN_HEAD),
    "patch_file",
]


class Access:
    """The repositories that a person sees in one session, shared by all their pages."""

    def __init__(self, user: User, session: str) -> None:
        signed_in = Exists(Session.objects.filter(pk=session))
        self._read = queries.prepare_ids(visible_repositories(user).filter(signed_in))
        self._visible: set[int] = set()
        self._until = 0.0
        self._needed: dict[UUID, set[int]] = {}

    def allows(self, thread: Thread) -> bool:
        if thread.has_references and thread.pk not in self._needed:
            self._needed[thread.pk] = {each.pk for each in thread.repositories}
        needed, now = self._needed.get(thread.pk, {thread.repository_id}), time.monotonic()
        if self._until < now or not needed <= self._visible:
            self._visible = self._read()
            self._until = now + ACCESS_SECONDS
        return needed <= self._visible


_accesses: WeakValueDictionary[str, Access] = WeakValueDictionary()


class Watcher:
    """One open task page: who is looking at which thread, and how far they have read."""

    def __init__(self, user: User, session: str, thread: UUID, cursor: int) -> None:
        self.access = _accesses[session] = _accesses.get(session) or Access(user, session)
        self.thread = thread
        self.cursor = cursor
        self._facts: object = None
        self._facts_until = 0.0

    def needs_head(self, thread: Thread) -> bool:
        """Says whether the page's header must be rendered again.

        It must after each change to the thread, and now and then for what other rows add to it.
        """
        facts = [getattr(thread, name) for name in _HEAD_COLUMNS]
        if facts == self._facts and time.monotonic() < self._facts_until:
            return False
        self._facts, self._facts_until = facts, time.monotonic() + HEAD_SECONDS
        return True


class Related:
    """The rows that headers show beside their threads' own, kept for HEAD_SECONDS."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, int], object] = {}
        self._until = 0.0

    def attach_to(self, thread: Thread) -> Thread:
        if self._until < time.monotonic():
            self._rows, self._until = {}, time.monotonic() + HEAD_SECONDS
        for name in ("repository", "model", "team"):
            key = (name, thread.serializable_value(name))
            if key not in self._rows:
                self._rows[key] = getattr(thread, name)
            setattr(thread, name, self._rows[key])
        return thread


@dataclass
class Reading:
    """What is new for one watcher."""

    head: str = ""
    """Empty if it is as before."""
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
        self._related = Related()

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
                readings = await read([watcher for watcher, _ in batch], self._related)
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


def ask(watcher: Watcher) -> asyncio.Future[Reading | None]:
    """Returns a future of what follows the watcher's cursor, or of None once access is lost."""
    loop = asyncio.get_running_loop()
    if loop not in _readers:
        _readers[loop] = _Reader()
    return _readers[loop].ask(watcher)


def read_all(watchers: Sequence[Watcher], related: Related) -> list[Reading | None]:
    """Reads for a batch of watchers, in a number of queries that does not grow with it."""
    threads = queries.read_threads({each.thread for each in watchers})
    allowed = {each for each in watchers if each.access.allows(threads[each.thread])}
    shown = [(each, threads[each.thread]) for each in allowed if not threads[each.thread].erased_at]
    outdated = {thread for each, thread in shown if each.needs_head(thread)}
    heads = {thread.pk: transcript.head(related.attach_to(thread)) for thread in outdated}
    places = {(thread, each.cursor) for each, thread in shown}
    found = queries.read_events(places, transcript.EVENTS_PER_PAGE)
    readings = {
        (thread.pk, cursor): _reading(thread, cursor, new, heads.get(thread.pk, ""))
        for (thread, cursor), new in found.items()
    }
    erased = Reading(erased=True)
    return [
        readings.get((each.thread, each.cursor), erased) if each in allowed else None
        for each in watchers
    ]


def _reading(thread: Thread, cursor: int, new: list[tuple[int, Event]], head: str) -> Reading:
    cursor = new[-1][0] if new else cursor
    asides = (UserMessage, Notice, HostSeen, Edited, TerminalCommand)
    ending = (n for n, event in new if not isinstance(event, asides))
    more = bool(new) and cursor < thread.last_event
    return Reading(head, transcript.entries(new), cursor, max(ending, default=0), more)
