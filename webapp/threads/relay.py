"""Connects to a service of a thread's sandbox. The caller checks the person's permission."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from channels.db import database_sync_to_async

from webapp.lib.db.connections import release_connection
from webapp.relay.ends import Request, acall, call
from webapp.relay.stream import NOT_RUNNING, Stream, Unreachable
from webapp.threads.models import Thread
from webapp.threads.sandboxes import owner_of


@contextmanager
def connect(thread: Thread, service: str, request: Request) -> Iterator[Stream]:
    owner = _owner(thread)
    release_connection()
    with call(owner, thread.pk, thread.key, service, request) as stream:
        yield stream


@asynccontextmanager
async def aconnect(thread: Thread, service: str, request: Request) -> AsyncIterator[Stream]:
    owner = await database_sync_to_async(_owner, thread_sensitive=False)(thread)
    async with acall(owner, thread.pk, thread.key, service, request) as stream:
        yield stream


def _owner(thread: Thread) -> str:
    if owner := owner_of(thread):
        return owner
    raise Unreachable(NOT_RUNNING)
