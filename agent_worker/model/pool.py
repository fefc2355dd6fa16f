"""A process's connections to providers, and the event loops that read all their streams.

With a thread for each stream, every delta would wake one, and that costs more than reading it. The
streams that people watch have a loop of their own, so as not to wait behind hundreds of others.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from agent_worker.lib.network import basic_login, tls_context

log = logging.getLogger(__name__)

T = TypeVar("T")

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 60
RESEND_SECONDS = 0.5
MAX_HEADERS, MAX_HEADER_BYTES = 500, 100_000
MANY_STREAMS = 30
WATCHED_BATCH_SECONDS, BATCH_SECONDS = 0.01, 0.03

_starting = threading.Lock()


class BadProxy(Exception):
    pass


def start(work: Coroutine[Any, Any, T], *, is_watched: bool = False) -> Future[T]:
    with _starting:
        loop = _event_loop(WATCHED_BATCH_SECONDS if is_watched else BATCH_SECONDS)
    return asyncio.run_coroutine_threadsafe(work, loop)


async def send(
    url: URL, headers: CIMultiDict[str], body: bytes, proxy: str | None
) -> aiohttp.ClientResponse:
    """Posts the body, or gets the address if there is none. It must be run by `start`."""
    via, login = _read_proxy(proxy) if proxy else (None, {})
    if via and url.scheme == "http":
        # Outside a tunnel, a proxy such as our own guard takes one request a connection.
        headers.update(login, Connection="close")
    request = partial(
        _session(asyncio.get_running_loop()).request,
        "POST" if body else "GET",
        url,
        data=body or None,
        headers=headers,
        allow_redirects=False,
        proxy=via,
        proxy_headers=login or None,
        ssl=tls_context(),
    )
    began = time.monotonic()
    try:
        return await request()
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        # A server may close a kept connection just as it is used again, which shows at once.
        is_late = time.monotonic() - began > RESEND_SECONDS
        if is_late or isinstance(error, aiohttp.ClientConnectorError):
            raise
    return await request()


def _read_proxy(address: str) -> tuple[URL, dict[str, str]]:
    """Returns a proxy, and the header for its login."""
    with suppress(ValueError):
        if (url := URL(address)).scheme in ("http", "https") and url.host:
            header = {"Proxy-Authorization": basic_login(url.user or "", url.password or "")}
            return url.with_user(None), header if url.user or url.password else {}
    raise BadProxy


@cache
def _event_loop(batch_seconds: float) -> asyncio.AbstractEventLoop:
    # Not uvloop, which can abort the process when aiohttp gives up on a connection attempt.
    loop = asyncio.SelectorEventLoop()
    loop.set_exception_handler(_log_stray_error)
    threading.Thread(target=loop.run_forever, name="providers", daemon=True).start()
    asyncio.run_coroutine_threadsafe(_read_in_batches(batch_seconds), loop)
    return loop


async def _read_in_batches(seconds: float) -> None:
    """Pauses the whole loop now and then while it has many streams, so that their deltas gather.

    Waking for each one costs several times as much as reading it.
    """
    while True:
        if len(asyncio.all_tasks()) <= MANY_STREAMS:
            await asyncio.sleep(1)
            continue
        for _ in range(50):
            time.sleep(seconds)
            await asyncio.sleep(0.002)  # For the few rounds that a delta or a request takes.


def _log_stray_error(_: object, context: dict[str, Any]) -> None:
    """Names only the kind, and is silent on connections that are still open as the process ends."""
    if error := context.get("exception"):
        log.warning("A connection to a provider failed: %s", type(error).__name__)


@cache
def _session(_: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    """Returns a loop's pool of connections. All teams share it, so it keeps no cookies."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        max_headers=MAX_HEADERS,
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
    )
