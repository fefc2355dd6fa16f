"""Passes a team's news from the channel layer to whoever listens in this process.

One subscription serves all of a team's sockets, since each costs more than a message does.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from webapp.threads.live import announce, text
from webapp.threads.live.layer import keep_listening, the_layer
from webapp.threads.models import Thread

Listener = Callable[[Any], None]
_ON_REQUEST = (announce.LIVE, announce.CHANGED)


class _Subscription:
    def __init__(self, team_id: int) -> None:
        self.listeners: dict[str, set[Listener]] = defaultdict(set)
        self._lacking: set[str] = set()
        self._must_ask = asyncio.Event()
        group = announce.team_group(team_id)
        self.task = asyncio.create_task(keep_listening(group, self._pass_on, self._keep_asking))

    def ask_for_whole(self, topic: str) -> None:
        self._lacking.add(topic)
        self._must_ask.set()

    async def _keep_asking(self, channel: str) -> None:
        """Tells the workers which threads this process watches."""
        while True:
            self._must_ask.clear()
            lacking, self._lacking = self._lacking, set()
            if topics := [each for each in self.listeners if each.startswith(_ON_REQUEST)]:
                wish = {"channel": channel, "topics": topics, "lacking": list(lacking)}
                with suppress(Exception):  # The listener reports an outage, and this repeats.
                    await the_layer().group_send(text.WORKERS, {"type": "watch", **wish})
                await asyncio.sleep(announce.PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._must_ask.wait(), text.RENEW_SECONDS)

    def _pass_on(self, message: dict[str, Any]) -> None:
        for topic, value in json.loads(message["news"]).items():
            for listener in self.listeners.get(topic, ()):
                listener(value)


_subscriptions: dict[tuple[asyncio.AbstractEventLoop, int], _Subscription] = {}


@asynccontextmanager
async def listening(team_id: int, topics: Mapping[str, Listener]) -> AsyncIterator[None]:
    """Subscribes listeners to the topics of announce.py. A listener must not block."""
    announce.publisher.listen_here()
    key = (asyncio.get_running_loop(), team_id)
    shared = _subscriptions[key] = _subscriptions.get(key) or _Subscription(team_id)
    for topic, listener in topics.items():
        shared.listeners[topic].add(listener)
        if topic.startswith(_ON_REQUEST):
            shared.ask_for_whole(topic)
    try:
        yield
    finally:
        for topic, listener in topics.items():
            shared.listeners[topic].discard(listener)
            if not shared.listeners[topic]:
                del shared.listeners[topic]
        if not shared.listeners:
            _subscriptions.pop(key).task.cancel()


def catch_up(team_id: int, topic: str) -> None:
    """Asks for the whole of a live text, for a listener that has missed a part."""
    _subscriptions[asyncio.get_running_loop(), team_id].ask_for_whole(topic)


@asynccontextmanager
async def changes_of(thread: Thread) -> AsyncIterator[asyncio.Event]:
    """Yields an event that is set whenever the thread may have changed."""
    changed = asyncio.Event()
    async with listening(
        thread.team_id, {f"{announce.CHANGED}{thread.pk}": lambda _: changed.set()}
    ):
        yield changed
