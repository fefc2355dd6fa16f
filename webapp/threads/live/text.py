"""Text that is still arriving, on its way from a worker to the web processes that watch it.

A web process tells all workers which threads it watches. They send it only those, sealed, and only
what is new. Each message names the one that it extends, so a reader notices a loss and asks again.
"""

import base64
import json
import random
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from agent_worker.events import Live
from webapp.sealing import Key

WORKERS = "workers"
"""The group that hears what is watched."""
RENEW_SECONDS = 3
FORGET_SECONDS = 10 * RENEW_SECONDS
MAX_CHARACTERS = 100_000


class Text(NamedTuple):
    key: Key
    after: int
    """The number of the event that it follows."""
    parts: Sequence[Live]


class Sender:
    """A worker's record of who watches which topics, and of what they have been sent."""

    def __init__(self) -> None:
        self.watched: set[str] = set()
        self._watchers: dict[str, tuple[float, set[str]]] = {}
        self._sent: dict[str, tuple[int, Sequence[Live]]] = {}

    def hear(self, channel: str, topics: Collection[str], lacking: Collection[str]) -> None:
        """Notes all that a channel watches now, and of which topics it needs the whole text."""
        now = time.monotonic()
        self._watchers[channel] = (now + FORGET_SECONDS, set(topics))
        self._watchers = {name: each for name, each in self._watchers.items() if each[0] > now}
        self.watched = {topic for _, watched in self._watchers.values() for topic in watched}
        known = self.watched.difference(lacking)
        self._sent = {topic: sent for topic, sent in self._sent.items() if topic in known}

    def messages(self, texts: Mapping[str, Text]) -> dict[str, dict[str, str]]:
        """Returns what to send to each channel, by topic."""
        sealed = {topic: self._seal(topic, texts[topic]) for topic in self.watched & texts.keys()}
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for channel, (_, topics) in self._watchers.items():
            for topic in topics & sealed.keys():
                found[channel][topic] = sealed[topic]
        return found

    def _seal(self, topic: str, text: Text) -> str:
        extends, old = self._sent.get(topic, (0, ()))
        parts = [Live(each.kind, each.text[:MAX_CHARACTERS]) for each in text.parts]
        # Random, since another worker may take the turn over.
        self._sent[topic] = (number := random.getrandbits(48), parts)
        changes = []
        for index, part in enumerate(parts):
            before = old[index].text if index < len(old) else ""
            kept = len(before) if part.text.startswith(before) else 0
            changes.append((part.kind, kept, part.text[kept:]))
        body = json.dumps((number, extends, text.after, changes))
        return base64.b64encode(text.key.seal(body)).decode()


class Receiver:
    """Puts one thread's text together again."""

    def __init__(self, key: Key) -> None:
        self.after = 0
        self.parts: list[Live] = []
        self._key = key
        self._number = 0

    def take(self, sealed: str) -> bool:
        """Applies a message. Returns False, and changes nothing, if it extends a lost one."""
        number, extends, after, changes = json.loads(self._key.open(base64.b64decode(sealed)))
        if extends != self._number and any(kept for _, kept, _ in changes):
            return False
        self.parts = [
            Live(kind, self.parts[index].text + new if kept else new)
            for index, (kind, kept, new) in enumerate(changes)
        ]
        self.after, self._number = after, number
        return True
