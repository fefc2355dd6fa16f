"""Carries streams between processes over Redis's pub/sub, which stores nothing.

Each process subscribes to its own address. A message is a kind, the id of the end that it is for,
and a frame that is sealed under the thread's key. The frame repeats that id and has a number, so
one that is lost, repeated or recorded earlier ends the stream and is never read as data.
"""

import logging
import queue
import secrets
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

import redis
from django.conf import settings

from webapp.relay import stream as frames
from webapp.relay.stream import NOT_RUNNING, WORKER_LOST, Stream
from webapp.sealing import Key

log = logging.getLogger(__name__)

BEAT_SECONDS = 1.0
SILENCE_SECONDS = 15.0
ID_BYTES = 16

_OPEN = b"O"  # In place of an end's id it has the thread's. Then the caller's id and address.
_FRAME = b"M"
_ABSENT = b"N"  # There is no such sandbox here, and so no key to seal with.
_HEADER = struct.Struct(f">{ID_BYTES}sQc")
_BEAT = b"B"
_ENDINGS = (frames.CLOSE, frames.FAIL, frames.LOST)

Accept = Callable[[Stream], None]
Find = Callable[[UUID], tuple[Key, Accept] | None]


@dataclass
class _End:
    key: Key
    peer_address: str
    peer_id: bytes = b""
    id: bytes = field(default_factory=lambda: secrets.token_bytes(ID_BYTES))
    sent: int = 0
    received: int = 0
    heard_at: float = field(default_factory=time.monotonic)
    stream: Stream = field(init=False)


class Exchange:
    """Has one thread that reads and one that sends, so that no caller waits for Redis."""

    def __init__(self, url: str, address: str, find: Find) -> None:
        self._redis = redis.Redis.from_url(url, **settings.REDIS_TIMEOUTS)
        self._address = address
        self._find = find
        self._ends: dict[bytes, _End] = {}
        self._unsent: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self.subscribed = threading.Event()
        for work in (self._keep_reading, self._keep_sending):
            threading.Thread(target=work, daemon=True).start()

    def open(self, address: str, thread_id: UUID, key: Key) -> Stream:
        end = self._add(_End(key, address))
        message = _OPEN + thread_id.bytes + end.id + self._address.encode()

        def send() -> None:
            self.subscribed.wait(settings.REDIS_TIMEOUTS["socket_timeout"])
            if not (self.subscribed.is_set() and self._publish(address, message)):
                self._lose(end)

        self._unsent.put(send)
        return end.stream

    def stop(self) -> None:
        self._stopping.set()
        self._lose_all()

    def _add(self, end: _End) -> _End:
        end.stream = Stream(partial(self._queue, end))
        self._ends[end.id] = end
        return end

    def _queue(self, end: _End, kind: bytes, payload: bytes) -> None:
        self._unsent.put(partial(self._send, end, kind, payload))

    def _lose(self, end: _End, why: str = WORKER_LOST) -> None:
        self._ends.pop(end.id, None)
        end.stream.deliver(frames.LOST, why.encode())

    def _lose_all(self) -> None:
        for end in list(self._ends.values()):
            self._lose(end)

    def _keep_sending(self) -> None:
        beat_at = time.monotonic() + BEAT_SECONDS
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                self._unsent.get(timeout=max(0, beat_at - time.monotonic()))()
            if time.monotonic() >= beat_at:
                self._beat()
                beat_at = time.monotonic() + BEAT_SECONDS

    def _beat(self) -> None:
        """Finds a peer that has died, which has no subscription, and one that is frozen."""
        for end in list(self._ends.values()):
            if time.monotonic() - end.heard_at > SILENCE_SECONDS:
                self._lose(end)
            else:
                self._send(end, _BEAT, b"")

    def _send(self, end: _End, kind: bytes, payload: bytes) -> None:
        if end.id in self._ends and end.peer_id:
            frame = _HEADER.pack(end.peer_id, end.sent, kind) + payload
            end.sent += 1
            if not self._publish(end.peer_address, _FRAME + end.peer_id + end.key.seal(frame)):
                self._lose(end)
        if kind in _ENDINGS:
            self._ends.pop(end.id, None)

    def _publish(self, address: str, message: bytes) -> bool:
        try:
            return bool(self._redis.publish(_channel(address), message))
        except redis.RedisError as error:
            log.warning("Redis took no message for the relay: %s", error)
            self._lose_all()
            return False

    def _keep_reading(self) -> None:
        while not self._stopping.is_set():
            try:
                self._read()
            except redis.RedisError as error:
                log.warning("Redis gives the relay no messages: %s", error)
            self.subscribed.clear()
            self._lose_all()
            self._stopping.wait(BEAT_SECONDS)

    def _read(self) -> None:
        with self._redis.pubsub() as subscription:
            subscription.subscribe(_channel(self._address))
            heard_at = time.monotonic()
            while not self._stopping.is_set():
                if message := subscription.get_message(timeout=BEAT_SECONDS):
                    heard_at = time.monotonic()
                    self.subscribed.set()
                    if message["type"] == "message":
                        self._take(message["data"])
                elif (silence := time.monotonic() - heard_at) > SILENCE_SECONDS:
                    raise redis.TimeoutError("It does not answer.")
                elif silence > SILENCE_SECONDS / 2:  # A connection can be cut with no word.
                    subscription.ping()

    def _take(self, message: bytes) -> None:
        kind, target, rest = message[:1], message[1 : 1 + ID_BYTES], message[1 + ID_BYTES :]
        end = self._ends.get(target)
        try:
            if kind == _OPEN:
                self._answer(UUID(bytes=target), rest)
            elif end and kind == _ABSENT:
                self._lose(end, NOT_RUNNING)
            elif end:
                self._take_frame(end, end.key.open(rest))
        except Exception:  # The other streams must go on.
            log.exception("The relay dropped a message.")

    def _answer(self, thread_id: UUID, call: bytes) -> None:
        peer_id, peer_address = call[:ID_BYTES], call[ID_BYTES:].decode()
        if found := self._find(thread_id):
            key, accept = found
            end = self._add(_End(key, peer_address, peer_id))
            self._queue(end, frames.READY, end.id)
            accept(end.stream)
        else:
            self._unsent.put(partial(self._publish, peer_address, _ABSENT + peer_id))

    def _take_frame(self, end: _End, frame: bytes) -> None:
        target, number, kind = _HEADER.unpack_from(frame)
        payload = frame[_HEADER.size :]
        if (target, number) != (end.id, end.received):
            self._lose(end)
            return
        end.received, end.heard_at = number + 1, time.monotonic()
        if kind == frames.READY:
            end.peer_id = payload
        if kind in _ENDINGS:
            self._ends.pop(end.id, None)
        if kind != _BEAT:
            end.stream.deliver(kind, payload)


def _channel(address: str) -> str:
    return f"treadle.relay.{address}"
