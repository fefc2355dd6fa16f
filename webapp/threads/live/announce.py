"""Wake-ups for pages and workers. Any may be lost, since both also look at the database."""

import asyncio
import json
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from channels.exceptions import ChannelFull
from django.conf import settings
from django.db import connection, transaction

from agent_worker.events import Live
from webapp.threads.live.layer import keep_listening, the_layer
from webapp.threads.live.text import WORKERS, Sender, Text
from webapp.threads.models import Thread

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.02
LIVE = "live "
CHANGED = "changed "
"""A thread's topics are these and its id."""

_wake_here: Callable[[UUID], object] | None = None


def team_group(team_id: int) -> str:
    return f"team.{team_id}"


def thread_changed(thread: Thread, *, in_list: bool = False) -> None:
    news = {f"{CHANGED}{thread.pk}": True} | ({"list": True} if in_list else {})
    if connection.in_atomic_block:
        transaction.on_commit(lambda: publisher.publish(thread.team_id, news))
    else:  # `on_commit` would take a connection from the pool, and keep it.
        publisher.publish(thread.team_id, news)


def step_stored(thread: Thread) -> None:
    """Does what `thread_changed` does, if anyone watches. Most steps are watched by nobody."""
    if publisher.is_watched(f"{CHANGED}{thread.pk}"):
        thread_changed(thread)


def shows_live(thread: Thread) -> bool:
    return publisher.is_watched(f"{LIVE}{thread.pk}")


def show_live(thread: Thread, after: int, live: Sequence[Live]) -> None:
    """Sends text that is still arriving, if anyone watches. `after` numbers the event before it."""
    if publisher.is_watched(topic := f"{LIVE}{thread.pk}"):
        publisher.publish_text(topic, Text(thread.key, after, live))


def wake_worker(thread_id: UUID, worker: str = "") -> None:
    """Wakes any worker that has room, or only the one that is named."""
    if settings.CONFIG.redis_url:
        _waker.wake(thread_id, worker)
    elif wake := _wake_here:
        wake(thread_id)


@contextmanager
def waking_with(wake: Callable[[UUID], object]) -> Iterator[None]:
    """Sets how this process's own worker is woken. Without Redis, a wake-up reaches no other."""
    global _wake_here
    _wake_here = wake
    try:
        yield
    finally:
        _wake_here = None


class Waker:
    """Sends wake-ups from a thread of its own, so that no request or sweep waits for Redis.

    The thread stays, since Celery sets itself up again for each new one.
    """

    def __init__(self) -> None:
        self._news = threading.Condition()
        self._unsent: dict[UUID, str] = {}
        self._sending = False

    def wake(self, thread_id: UUID, worker: str = "") -> None:
        from webapp.celery import send_wake_up  # Slow to load, and few commands need it.

        with self._news:
            self._unsent[thread_id] = worker
            self._news.notify()
            if not self._sending:
                threading.Thread(target=self._send_all, args=[send_wake_up], daemon=True).start()
                self._sending = True

    def _send_all(self, send: Callable[[UUID, str], None]) -> None:
        while True:
            with self._news:
                self._news.wait_for(lambda: self._unsent)
                batch, self._unsent = self._unsent, {}
            try:
                for thread_id, worker in batch.items():
                    send(thread_id, worker)
            except Exception as error:  # The sweeper sends them again.
                log.warning("The broker took no wake-up: %s", error)


class Publisher:
    """Sends from one event loop, so that a worker never waits for the channel layer.

    A team's news go as one message, and so does the live text for one web process. Newer replace
    unsent ones of their kind, which bounds both rate and memory however many threads are running.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._unsent: dict[int, dict[str, Any]] = {}
        self._unsent_texts: dict[str, Text] = {}
        self._sender = Sender()
        self._hearing: Future[None] | None = None
        self._sending = False

    def listen_here(self) -> None:
        """Sends from the running loop, as the in-memory layer works only on its consumers' loop."""
        if not settings.CONFIG.redis_url and self._loop is not asyncio.get_running_loop():
            with self._lock:
                self._loop, self._sending, self._hearing = asyncio.get_running_loop(), False, None
            self.hear_watchers()

    def hear_watchers(self) -> None:
        """Begins to learn which live text is wanted. A process that runs turns must call it."""
        with self._lock:
            if self._hearing is None and (loop := self._open_loop()):
                hearing = keep_listening(WORKERS, self._hear)
                self._hearing = asyncio.run_coroutine_threadsafe(hearing, loop)

    def publish(self, team_id: int, news: dict[str, Any]) -> None:
        with self._lock:
            if loop := self._open_loop():
                self._unsent.setdefault(team_id, {}).update(news)
                self._send_soon(loop)

    def is_watched(self, topic: str) -> bool:
        return topic in self._sender.watched

    def publish_text(self, topic: str, text: Text) -> None:
        with self._lock:
            if loop := self._open_loop():
                self._unsent_texts[topic] = text
                self._send_soon(loop)

    def _hear(self, wish: dict[str, Any]) -> None:
        self._sender.hear(wish["channel"], wish["topics"], wish["lacking"])

    def _open_loop(self) -> asyncio.AbstractEventLoop | None:
        if self._loop is None and settings.CONFIG.redis_url:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return None if self._loop is None or self._loop.is_closed() else self._loop

    def _send_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._sending:
            self._sending = True
            asyncio.run_coroutine_threadsafe(self._send_all(), loop)

    async def _send_all(self) -> None:
        while True:
            with self._lock:
                batch, self._unsent = self._unsent, {}
                texts, self._unsent_texts = self._unsent_texts, {}
                self._sending = bool(batch or texts)
            if not (batch or texts):
                return
            try:
                for team_id, news in batch.items():
                    await the_layer().group_send(team_group(team_id), _message(news))
                for channel, news in self._sender.messages(texts).items():
                    with suppress(ChannelFull):  # In memory, once its last socket has closed.
                        await the_layer().send(channel, _message(news))
            except Exception as error:
                log.warning("The channel layer took no message: %s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(PAUSE_SECONDS)


def _message(news: dict[str, Any]) -> dict[str, str]:
    # As one text, which the in-memory layer need not copy part by part.
    return {"type": "news", "news": json.dumps(news)}


publisher = Publisher()
_waker = Waker()
