"""Sends one request over HTTP. A process reads all its streams on one event loop.

With a thread for each stream, every delta would wake one, and that costs more than reading it.
"""

import asyncio
import re
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cache
from typing import Any

import httpx
import uvloop
from pydantic import ValidationError

from agent_worker.history.items import Json
from agent_worker.lib.network import company_proxy, tls_context
from agent_worker.lib.stop import Stop
from agent_worker.model import errors
from agent_worker.model.body import read_events, read_whole
from agent_worker.model.complaint import NO_REASON, read_complaint, shown
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.errors import ProviderError, Transient, Unreachable
from agent_worker.model.progress import Progress
from agent_worker.model.protocols import ReplyReader
from agent_worker.model.reply import Reply, parse_object

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 60
WATCH_SECONDS = 5
_HEADERS = {
    "Content-Type": "application/json",
    "Accept-Encoding": "identity",
    "User-Agent": "treadle",
}

_starting = threading.Lock()
_idle: dict[tuple[str | None, ssl.SSLContext], list[httpx.AsyncHTTPTransport]] = defaultdict(list)
"""The transports that no request is using, by proxy and trust. Only the event loop touches it."""


class Route:
    """Sends requests to one path of an endpoint."""

    def __init__(self, endpoint: Endpoint, path: str, idle_seconds: float) -> None:
        self._endpoint = endpoint
        self._url = url = endpoint.url(path)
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
                _borrow_transport(self._proxy) as transport,
                aclosing(await self._send(transport, request, "application/json")) as response,
            ):
                body = parse_object(await read_whole(response))
        except Exception as error:
            raise self._explain(error) from None
        if response.is_success:
            return body
        if response.status_code in (404, 405, 501):
            return None
        raise errors.classify(response.status_code, body, response.headers)

    async def _exchange(
        self, request: bytes, reader: ReplyReader, reply: Future[Reply], progress: Progress
    ) -> None:
        """Resolves `reply` as soon as it is whole, which can be before the response ends."""
        began = time.monotonic()

        def resolve(result: Reply) -> None:
            result.seconds, result.request = time.monotonic() - began, request
            reply.set_result(result)

        try:
            async with (
                _borrow_transport(self._proxy) as transport,
                aclosing(await self._send(transport, request)) as response,
            ):
                progress.response = response
                kind = response.headers.get("content-type", "text/event-stream")
                if response.is_success and "text/event-stream" in kind:
                    async with aclosing(read_events(response)) as events:
                        resolve(await _read_stream(events, reader, progress))
                        await _drain(events)
                else:
                    resolve(await _read_body(response, kind, reader))
        except Exception as error:
            if not reply.done():
                reply.set_exception(self._explain(error))

    async def _send(
        self, transport: httpx.AsyncHTTPTransport, body: bytes, accept: str = "text/event-stream"
    ) -> httpx.Response:
        sign = self._endpoint.request_headers
        headers = httpx.Headers(_HEADERS | {"Accept": accept})
        headers.update(await asyncio.to_thread(sign) if self._endpoint.entra_id else sign())
        request = httpx.Request("POST" if body else "GET", self._url, headers=headers, content=body)
        request.extensions["timeout"] = {"connect": CONNECT_SECONDS}
        if self._proxy and self._url.scheme == "http":
            # Outside a tunnel, a proxy such as our own guard takes one request a connection.
            request.headers["Connection"] = "close"
            # httpcore would write an IPv6 address without its brackets.
            request.extensions["target"] = str(self._url).encode()
        elif self._proxy and ":" in self._url.host:
            request.extensions["trace"] = self._bracket_tunnel_target
        async with asyncio.timeout(self._idle_seconds):  # This bounds the upload too.
            return await transport.handle_async_request(request)

    async def _bracket_tunnel_target(self, event: str, info: dict[str, Any]) -> None:
        """Corrects httpcore's CONNECT, which names an IPv6 address without its brackets."""
        if event == "http11.send_request_headers.started" and info["request"].method == b"CONNECT":
            connect, target = (
                info["request"],
                f"[{self._url.host}]:{self._url.port or 443}".encode(),
            )
            connect.url.target = target
            connect.headers = [(k, target if k == b"Host" else v) for k, v in connect.headers]

    def _explain(self, error: Exception) -> Exception:
        """Returns the error to report. It quotes no URL or header, since they can hold keys."""
        host, cause = self._url.netloc.decode(), _root_cause(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ProviderError(
                f"The certificate of {host} is not trusted ({cause}). "
                "Point TREADLE_CA_FILE at your company's CA bundle and restart Treadle."
            )
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            silent = "timed out" if isinstance(error, httpx.ConnectTimeout) else "it hung up"
            why = str(cause)[:300] or silent
            if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE", why):
                why = "it does not speak HTTPS, so its address may begin with http://"
            if self._proxy and not isinstance(cause, ssl.SSLError):
                why = f"its proxy: {why}"
            return Unreachable(
                f"The provider at {host} cannot be reached ({why}).",
                "Check the base URL and that the server is running, then retry.",
            )
        if isinstance(error, TimeoutError | httpx.TimeoutException):
            return Transient(f"The provider sent nothing for {self._idle_seconds:g} s.")
        if isinstance(error, httpx.HTTPError | ssl.SSLError):
            return Transient(f"The connection to the provider broke ({type(error).__name__}).")
        if isinstance(error, ValidationError):
            return Transient("The provider sent a malformed event.")
        return error


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="providers", daemon=True).start()
    return loop


@asynccontextmanager
async def _borrow_transport(proxy: str | None) -> AsyncIterator[httpx.AsyncHTTPTransport]:
    """Lends a transport, with the connections that it has kept alive, to one request.

    Requests share no pool, because httpcore's work for each grows with the square of the pool's
    size. They use no httpx client, which would keep one team's cookies for the next and log URLs.
    """
    trust = tls_context()
    idle = _idle[proxy, trust]
    transport = idle.pop() if idle else _new_transport(proxy, trust)
    try:
        yield transport
    except BaseException:
        await transport.aclose()  # httpcore would keep a tunnel whose handshake failed for ever.
        raise
    idle.append(transport)


def _new_transport(proxy: str | None, trust: ssl.SSLContext) -> httpx.AsyncHTTPTransport:
    limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
    try:
        via = httpx.Proxy(proxy) if proxy else None
        if via and via.url.scheme == "https":
            via.ssl_context = trust
        return httpx.AsyncHTTPTransport(verify=trust, limits=limits, proxy=via)
    except (ValueError, ImportError, httpx.InvalidURL):
        raise httpx.ProxyError("its address is not a valid http:// or https:// URL") from None


def _root_cause(error: BaseException) -> BaseException:
    """Returns the system's own error behind a failed connection, or else `error` itself."""
    found, link = error, error.__cause__
    while link and isinstance(error, httpx.ConnectError):
        if isinstance(link, OSError):
            found = link
        if isinstance(link, ssl.SSLError):
            break
        link = link.__cause__ or link.__context__
    return found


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


async def _read_body(response: httpx.Response, kind: str, reader: ReplyReader) -> Reply:
    """Reads an error, or the reply of a server that does not stream."""
    data = await read_whole(response)
    text = data.decode(errors="replace")
    if not response.is_success:
        raise errors.classify(response.status_code, parse_object(data) or text, response.headers)
    body = parse_object(data)
    if body and (reply := reader.read_body(body)):
        return reply
    said = f": {words}" if (words := read_complaint(None, text, {}).words) != NO_REASON else ""
    raise errors.not_an_endpoint(f"it answered with {shown(kind)}{said}")
