"""Wake-ups for pages and workers. Any may be lost, since both also look at the database."""

import asyncio
import base64
import json
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import connection, transaction

from agent_worker.events import Live
from webapp.celery import RUN_TURN, app, own_queue
from webapp.sealing import Key
from webapp.threads.models import Thread

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.02
WAKE_UP_LIFE_SECONDS = 10
MAX_LIVE_CHARACTERS = 100_000


def team_group(team_id: int) -> str:
    return f"team.{team_id}"


def thread_changed(thread: Thread, *, in_list: bool = False) -> None:
    news = {f"changed {thread.pk}": True} | ({"list": True} if in_list else {})
    if connection.in_atomic_block:
        transaction.on_commit(lambda: publisher.publish(thread.team_id, news))
    else:  # `on_commit` would take a connection from the pool, and keep it.
        publisher.publish(thread.team_id, news)


@dataclass(repr=False)
class _UnsealedLive:
    """Is sealed only when it is sent, since most are replaced by newer text before that."""

    key: Key
    after: int
    live: Sequence[Live]

    def sealed(self) -> str:
        parts = [(part.kind, part.text[:MAX_LIVE_CHARACTERS]) for part in self.live]
        return base64.b64encode(self.key.seal(json.dumps((self.after, parts)))).decode()


def show_live(thread: Thread, after: int, live: Sequence[Live]) -> None:
    """Sends text that is still arriving, sealed. `after` numbers the event that it follows."""
    publisher.publish(thread.team_id, {f"live {thread.pk}": _UnsealedLive(thread.key, after, live)})


def open_live(key: Key, sealed: str) -> tuple[int, list[Live]]:
    """Reads what `show_live` has sent."""
    after, parts = json.loads(key.open(base64.b64decode(sealed)))
    return after, [Live(*part) for part in parts]


def wake_worker(thread_id: UUID, worker: str = "") -> None:
    """Wakes any worker that has room, or only the one that is named."""
    if settings.CONFIG.redis_url:
        _waker.wake(thread_id, worker)
    else:
        _send_wake_up(thread_id)


def _send_wake_up(thread_id: UUID, worker: str = "") -> None:
    queue = own_queue(worker) if worker else None
    app.send_task(RUN_TURN, [str(thread_id)], expires=WAKE_UP_LIFE_SECONDS, queue=queue)


class Waker:
    """Sends wake-ups from a thread of its own, so that no request or sweep waits for Redis."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unsent: dict[UUID, str] = {}
        self._sending = False

    def wake(self, thread_id: UUID, worker: str = "") -> None:
        with self._lock:
            self._unsent[thread_id] = worker
            if not self._sending:
                threading.Thread(target=self._send_all, daemon=True).start()
                self._sending = True

    def _send_all(self) -> None:
        while True:
            with self._lock:
                batch, self._unsent = self._unsent, {}
                self._sending = bool(batch)
            if not batch:
                return
            try:
                for thread_id, worker in batch.items():
                    _send_wake_up(thread_id, worker)
            except Exception as error:  # The sweeper sends them again.
                log.warning("The broker took no wake-up: %s", error)


class Publisher:
    """Sends from one event loop, so that a worker never waits for the channel layer.

    A team's news go as one message, in which newer replace unsent ones of their kind. That
    bounds both rate and memory, however many threads are running.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._unsent: dict[int, dict[str, Any]] = {}
        self._sending = False

    def listen_here(self) -> None:
        """Sends from the running loop, as the in-memory layer works only on its consumers' loop."""
        with self._lock:
            if not settings.CONFIG.redis_url and self._loop is not asyncio.get_running_loop():
                self._loop, self._sending = asyncio.get_running_loop(), False

    def publish(self, team_id: int, news: dict[str, Any]) -> None:
        with self._lock:
            if self._loop is None and settings.CONFIG.redis_url:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
            if self._loop is None or self._loop.is_closed():
                return
            self._unsent.setdefault(team_id, {}).update(news)
            if not self._sending:
                self._sending = True
                asyncio.run_coroutine_threadsafe(self._send_all(), self._loop)

    async def _send_all(self) -> None:
        layer = get_channel_layer()
        assert layer is not None
        while True:
            with self._lock:
                batch, self._unsent = self._unsent, {}
                self._sending = bool(batch)
            if not batch:
                return
            try:
                for team_id, news in batch.items():
                    # As one text, which the in-memory layer need not copy part by part.
                    text = json.dumps(news, default=_UnsealedLive.sealed)
                    await layer.group_send(team_group(team_id), {"type": "news", "news": text})
            except Exception as error:
                log.warning("The channel layer took no message: %s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(PAUSE_SECONDS)


publisher = Publisher()
_waker = Waker()
