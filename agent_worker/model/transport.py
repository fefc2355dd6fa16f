"""Sends one request over HTTP. A process reads all its streams on one event loop.

With a thread for each stream, every delta would wake one, and that costs more than reading it.
"""

import asyncio
import logging
import os
import re
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import aclosing, suppress
from functools import cache
from typing import Any

import aiohttp
import uvloop
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from pydantic import ValidationError
from yarl import URL

from agent_worker.history.items import Json
from agent_worker.lib.network import company_proxy, tls_context
from agent_worker.lib.stop import Stop
from agent_worker.model import errors
from agent_worker.model.body import chunks_of, read_events, read_whole
from agent_worker.model.complaint import NO_REASON, read_complaint, shown
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.errors import ProviderError, Transient, Unreachable
from agent_worker.model.progress import Progress
from agent_worker.model.protocols import ReplyReader
from agent_worker.model.reply import Reply, parse_object

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 60
MAX_HEADERS, MAX_HEADER_BYTES = 500, 100_000
WATCH_SECONDS = 5
MANY_STREAMS, BATCH_SECONDS = 30, 0.01
_HEADERS = {
    "Content-Type": "application/json",
    "Accept-Encoding": "identity",
    "User-Agent": "treadle",
}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

log = logging.getLogger(__name__)
_starting = threading.Lock()


class Route:
    """Sends requests to one path of an endpoint."""

    def __init__(self, endpoint: Endpoint, path: str, idle_seconds: float) -> None:
        self._endpoint = endpoint
        url = endpoint.url(path)
        self._url = URL(str(url), encoded=True).with_user(None)
        self._proxy = endpoint.proxy or company_proxy(url.scheme, url.host, url.port)
        self._idle_seconds = idle_seconds

    def post(
        self, request: bytes, reader: ReplyReader, stop: Stop, watch: Callable[[], None]
    ) -> Reply:
        """Returns the reply. Until then it calls `watch` now and then, which raises to hang up."""
        progress = Progress(self._idle_seconds)
        reply: Future[Reply] = Future()
        with _starting:
            loop = _event_loop()
        work = self._exchange(request, reader, reply, progress)
        exchange = asyncio.run_coroutine_threadsafe(work, loop)
        try:
            while not stop.is_done_within(reply, min(WATCH_SECONDS, self._idle_seconds / 4)):
                watch()
                progress.check()
            return reply.result()
        finally:
            if not reply.done():
                exchange.cancel()  # That hangs up, which tells the provider to stop generating.

    def fetch(self, stop: Stop, request: bytes = b"") -> Json | None:
        """Gets a JSON object, or posts `request` for one. Returns None if the route has none."""
        with _starting:
            loop = _event_loop()
        exchange = asyncio.run_coroutine_threadsafe(self._fetch(request), loop)
        try:
            return stop.wait_for(exchange)
        finally:
            exchange.cancel()

    async def _fetch(self, request: bytes) -> Json | None:
        try:
            async with (
                asyncio.timeout(self._idle_seconds),
                await self._send(request, "application/json") as response,
            ):
                body = parse_object(await read_whole(chunks_of(response)))
        except Exception as error:
            raise self._explain(error) from None
        if _is_success(response):
            return body
        if response.status in (404, 405, 501):
            return None
        raise errors.classify(response.status, body, response.headers)

    async def _exchange(
        self, request: bytes, reader: ReplyReader, reply: Future[Reply], progress: Progress
    ) -> None:
        """Resolves `reply` as soon as it is whole, which can be before the response ends."""
        began = time.monotonic()

        def resolve(result: Reply) -> None:
            result.seconds, result.request = time.monotonic() - began, request
            reply.set_result(result)

        try:
            async with await self._send(request, "text/event-stream") as response:
                progress.body = response.content
                kind = response.headers.get("content-type", "text/event-stream")
                if _is_success(response) and "text/event-stream" in kind:
                    async with aclosing(read_events(chunks_of(response))) as events:
                        resolve(await _read_stream(events, reader, progress))
                        await _drain(events)
                else:
                    resolve(await _read_body(response, kind, reader))
        except Exception as error:
            if not reply.done():
                reply.set_exception(self._explain(error))

    async def _send(self, body: bytes, accept: str) -> aiohttp.ClientResponse:
        sign = self._endpoint.request_headers
        headers = CIMultiDict(_HEADERS, Accept=accept)
        headers.update(await asyncio.to_thread(sign) if self._endpoint.entra_id else sign())
        if _CONTROL.search("".join([*headers, *headers.values()])):
            raise ProviderError(
                "The provider's key or one of its headers holds a control character, such as a "
                "line break. Enter it again."
            )
        if self._proxy and self._url.scheme == "http":
            # Outside a tunnel, a proxy such as our own guard takes one request a connection.
            headers["Connection"] = "close"
        return await _session().request(
            "POST" if body else "GET",
            self._url,
            data=body or None,
            headers=headers,
            allow_redirects=False,
            proxy=_checked(self._proxy),
            ssl=tls_context(),
        )

    def _explain(self, error: Exception) -> Exception:
        """Returns the error to report. It quotes no URL or header, since they can hold keys."""
        host = self._url.host_port_subcomponent
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return ProviderError(
                f"The certificate of {host} is not trusted ({error.certificate_error}). "
                "Point TREADLE_CA_FILE at your company's CA bundle and restart Treadle."
            )
        if why := _why_unreachable(error):
            if self._proxy and not isinstance(error, aiohttp.ClientSSLError):
                why = f"its proxy: {why}"
            return Unreachable(
                f"The provider at {host} cannot be reached ({why[:300]}).",
                "Check the base URL and that the server is running, then retry.",
            )
        if isinstance(error, TimeoutError):
            return Transient(f"The provider sent nothing for {self._idle_seconds:g} s.")
        if isinstance(error, aiohttp.ClientError | HttpProcessingError | OSError):
            return Transient(f"The connection to the provider broke ({type(error).__name__}).")
        if isinstance(error, ValidationError):
            return Transient("The provider sent a malformed event.")
        return error


class _BadProxy(Exception):
    pass


def _checked(proxy: str | None) -> URL | None:
    if not proxy:
        return None
    with suppress(ValueError):
        if (url := URL(proxy)).scheme in ("http", "https") and url.host:
            return url
    raise _BadProxy


def _why_unreachable(error: Exception) -> str:
    """Returns why no connection was made, or nothing if that is not what failed."""
    match error:
        case _BadProxy():
            return "its address is not a valid http:// or https:// URL"
        case aiohttp.ClientHttpProxyError():
            return f"{error.status} {error.message}"
        case aiohttp.ConnectionTimeoutError():
            return "timed out"
        case aiohttp.ClientConnectorError():
            cause = error.os_error
            if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE", str(cause)):
                return "it does not speak HTTPS, so its address may begin with http://"
            # asyncio's own words for a refused connection do not say that it was refused.
            is_numbered = cause.errno and isinstance(cause, ConnectionError)
            return os.strerror(cause.errno or 0) if is_numbered else str(cause) or "it hung up"
    return ""


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    loop.set_exception_handler(_log_stray_error)
    threading.Thread(target=loop.run_forever, name="providers", daemon=True).start()
    asyncio.run_coroutine_threadsafe(_read_in_batches(), loop)
    return loop


async def _read_in_batches() -> None:
    """Pauses the whole loop now and then while it has many streams, so that their deltas gather.

    Waking for each one costs several times as much as reading it.
    """
    while True:
        if len(asyncio.all_tasks()) <= MANY_STREAMS:
            await asyncio.sleep(1)
            continue
        for _ in range(50):
            time.sleep(BATCH_SECONDS)
            await asyncio.sleep(0.002)  # For the few rounds that a delta or a request takes.


def _log_stray_error(_: object, context: dict[str, Any]) -> None:
    """Names only the kind, and is silent on connections that are still open as the process ends."""
    if error := context.get("exception"):
        log.warning("A connection to a provider failed: %s", type(error).__name__)


@cache
def _session() -> aiohttp.ClientSession:
    """Returns the pool of connections. All teams share it, so it keeps no cookies."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        max_headers=MAX_HEADERS,
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
    )


async def _read_stream(
    events: AsyncIterator[str], reader: ReplyReader, progress: Progress
) -> Reply:
    async for data in events:
        progress.note_event(data)
        if reply := reader.read_event(data):
            return reply
    return reader.finish()


async def _drain(events: AsyncIterator[str]) -> None:
    """Reads to the response's end, without which its connection cannot be used again."""
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            async for _ in events:
                pass


def _is_success(response: aiohttp.ClientResponse) -> bool:
    return 200 <= response.status < 300


async def _read_body(response: aiohttp.ClientResponse, kind: str, reader: ReplyReader) -> Reply:
    """Reads an error, or the reply of a server that does not stream."""
    data = await read_whole(chunks_of(response))
    text = data.decode(errors="replace")
    if not _is_success(response):
        raise errors.classify(response.status, parse_object(data) or text, response.headers)
    body = parse_object(data)
    if body and (reply := reader.read_body(body)):
        return reply
    said = f": {words}" if (words := read_complaint(None, text, {}).words) != NO_REASON else ""
    raise errors.not_an_endpoint(f"it answered with {shown(kind)}{said}")
