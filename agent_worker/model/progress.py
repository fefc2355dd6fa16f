"""Notices a reply that will never end. It is polled, as a timer for each chunk costs too much."""

import re
import time

from aiohttp import ClientResponse

from agent_worker.model.errors import ProviderError, Stalled, Transient

# As multiples of the idle time: how long keep-alives alone may last, and how long a whole reply.
STALL_FACTOR = 3
REPLY_FACTOR = 24
_KEEP_ALIVE_EVENT = re.compile(r'\s*(\{\s*"type": ?"(ping|keepalive)".*)?')


class Progress:
    def __init__(self, idle_seconds: float) -> None:
        self.response: ClientResponse | None = None
        self._idle_seconds = idle_seconds
        self._bytes = 0
        self._began = self._last_byte_at = self._last_event_at = time.monotonic()

    def note_event(self, data: str) -> None:
        if not _KEEP_ALIVE_EVENT.fullmatch(data):
            self._last_event_at = time.monotonic()

    def check(self) -> None:
        """Raises if the provider is silent, only keeps the connection alive, or never stops."""
        now = time.monotonic()
        if response := self.response:
            if response.content.total_bytes > self._bytes:
                self._bytes, self._last_byte_at = response.content.total_bytes, now
            # aiohttp does not tell a body's reader of a chunk that it cannot parse.
            protocol = connection.protocol if (connection := response.connection) else None
            if protocol is not None and protocol.exception():
                raise Transient("The connection to the provider broke in the middle of its reply.")
        if now - self._last_byte_at > self._idle_seconds:
            raise Transient(f"The provider sent nothing for {self._idle_seconds:g} s.")
        if now - self._last_event_at > (limit := self._idle_seconds * STALL_FACTOR):
            raise Stalled(f"The provider sent nothing but keep-alives for {limit:g} s.")
        if now - self._began > (limit := self._idle_seconds * REPLY_FACTOR):
            raise ProviderError(
                f"The model was still writing one reply after {limit / 60:.0f} minutes, so none of "
                "it was run. Retry, or choose another model."
            )
