"""Opens a stream to a service of a worker, and answers it there."""

import logging
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

from django.conf import settings
from django.db import connection

from agent_worker.errors import TreadleError
from webapp.lib import disk
from webapp.relay.stream import NOT_RUNNING, READY, Stream, Unreachable, pair
from webapp.sealing import Key

if TYPE_CHECKING:
    from webapp.relay.exchange import Accept, Exchange, Find

log = logging.getLogger(__name__)

MAX_STREAMS = 1000
"""For each worker, where every stream has a thread."""

Request = dict[str, Any]
Answer = Callable[[str, Request, Stream], None]
"""Serves one stream, given the service's name and the request."""


class Listener:
    """Takes the streams that are opened to an address, and serves each on a thread of its own."""

    def __init__(self, address: str, find: Callable[[UUID], tuple[Key, Answer] | None]) -> None:
        """Takes no stream until `start`.

        `find` gives a thread's key and who answers for it, without waiting for anything.
        """
        self._address, self._find = address, find
        self._room = threading.Semaphore(MAX_STREAMS)
        self._exchange: Exchange | None = None

    def start(self) -> Self:
        if settings.CONFIG.redis_url:
            self._exchange = _new_exchange(self._address, self.find)
        _listeners[self._address] = self
        return self

    def stop(self) -> None:
        _listeners.pop(self._address, None)
        if self._exchange:
            self._exchange.stop()

    def find(self, thread_id: UUID) -> "tuple[Key, Accept] | None":
        found = self._find(thread_id)
        return found and (found[0], partial(self._accept, found[1]))

    def _accept(self, answer: Answer, stream: Stream) -> None:
        if self._room.acquire(blocking=False):
            threading.Thread(target=self._serve, args=(answer, stream), daemon=True).start()
        else:
            stream.close(f"This task's worker already has {MAX_STREAMS} connections.")

    def _serve(self, answer: Answer, stream: Stream) -> None:
        try:
            service, request = stream.recv_json()
            answer(service, request, stream)
        except TreadleError as error:
            stream.close(str(error))
        except (BrokenPipeError, EOFError):
            stream.close("The connection to the sandbox ended early.")
        except Exception as error:
            log.exception("A service of a sandbox failed.")
            full = disk.as_full_disk(error)
            stream.close(str(full or "The worker failed to do that. Its log has the cause."))
        finally:
            stream.close()
            connection.close()
            self._room.release()


_listeners: dict[str, Listener] = {}
_exchanges: dict[str, "Exchange"] = {}
_starting = threading.Lock()


@contextmanager
def call(
    address: str, thread_id: UUID, key: Key, service: str, request: Request
) -> Iterator[Stream]:
    with closing(_open(address, thread_id, key)) as stream:
        stream.wait_until_ready()
        stream.send_json((service, request))
        yield stream


@asynccontextmanager
async def acall(
    address: str, thread_id: UUID, key: Key, service: str, request: Request
) -> AsyncIterator[Stream]:
    with closing(_open(address, thread_id, key)) as stream:
        await stream.await_ready()
        await stream.asend_json((service, request))
        yield stream


def _open(address: str, thread_id: UUID, key: Key) -> Stream:
    if listener := _listeners.get(address):
        if found := listener.find(thread_id):
            ours, theirs = pair()
            ours.deliver(READY, b"")
            found[1](theirs)
            return ours
    elif url := settings.CONFIG.redis_url:
        with _starting:
            if url not in _exchanges:
                _exchanges[url] = _new_exchange(secrets.token_hex(16), lambda _: None)
        return _exchanges[url].open(address, thread_id, key)
    raise Unreachable(NOT_RUNNING)


def _new_exchange(address: str, find: "Find") -> "Exchange":
    from webapp.relay.exchange import Exchange  # Redis is slow to load, and only a team needs it.

    return Exchange(settings.CONFIG.redis_url, address, find)
