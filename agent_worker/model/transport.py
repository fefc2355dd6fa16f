"""Sends one request to a provider, reads its answer, and words what can go wrong on the way."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import aclosing, suppress
from functools import cached_property

import aiohttp
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from pydantic import ValidationError
from yarl import URL

from agent_worker.history.items import Json
from agent_worker.lib.network import company_proxy
from agent_worker.lib.stop import Stop
from agent_worker.model import errors, pool
from agent_worker.model.body import chunks_of, read_events, read_whole
from agent_worker.model.complaint import NO_REASON, read_complaint, shown
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.errors import ProviderError, Transient, Unreachable
from agent_worker.model.progress import Progress
from agent_worker.model.protocols import ReplyReader
from agent_worker.model.reply import Reply, parse_object

WATCH_SECONDS = 5
_HEADERS = {
    "Content-Type": "application/json",
    "Accept-Encoding": "identity",
    "User-Agent": "treadle",
}
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Route:
    """Sends requests to one path of an endpoint."""

    def __init__(self, endpoint: Endpoint, path: str, idle_seconds: float) -> None:
        self._endpoint = endpoint
        url = endpoint.url(path)
        self._url = URL(str(url), encoded=True).with_user(None)
        self._proxy = endpoint.proxy or company_proxy(url.scheme, url.host, url.port)
        self._idle_seconds = idle_seconds

    def post(
        self,
        request: bytes,
        reader: ReplyReader,
        stop: Stop,
        check: Callable[[], None],
        *,
        is_watched: bool = False,
    ) -> Reply:
        """Returns the reply. Until then it calls `check` now and then, which raises to hang up."""
        progress = Progress(self._idle_seconds)
        reply: Future[Reply] = Future()
        work = self._exchange(request, reader, reply, progress)
        exchange = pool.start(work, is_watched=is_watched)
        try:
            while not stop.is_done_within(reply, min(WATCH_SECONDS, self._idle_seconds / 4)):
                check()
                progress.check()
            return reply.result()
        finally:
            if not reply.done():
                exchange.cancel()  # That hangs up, which tells the provider to stop generating.

    def fetch(self, stop: Stop, request: bytes = b"") -> Json | None:
        """Gets a JSON object, or posts `request` for one. Returns None if the route has none."""
        exchange = pool.start(self._fetch(request))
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
                progress.response = response
                kind = ", ".join(response.headers.getall("content-type", ["text/event-stream"]))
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
        is_changing = self._endpoint.entra_id
        headers = await asyncio.to_thread(self._headers) if is_changing else self._fixed_headers
        headers = headers.copy()
        headers.setdefault("Accept", accept)
        return await pool.send(self._url, headers, body, self._proxy)

    @cached_property
    def _fixed_headers(self) -> CIMultiDict[str]:
        return self._headers()

    def _headers(self) -> CIMultiDict[str]:
        headers, own = CIMultiDict(_HEADERS), self._endpoint.request_headers()
        headers.update((name.decode(), value.decode()) for name, value in own.raw)
        if not all(_NAME.fullmatch(n) and not _CONTROL.search(v) for n, v in headers.items()):
            raise ProviderError(
                "The provider's key or one of its headers holds a character that HTTP does not "
                "allow there, such as a line break. Enter it again."
            )
        return headers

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
        if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError):
            fault = shown(re.split(r":\s*\n", error.message)[0])  # What follows quotes the data.
            return Transient(f"The provider's answer is not valid HTTP ({fault}).")
        if isinstance(error, aiohttp.ClientError | OSError):
            return Transient(f"The connection to the provider broke ({type(error).__name__}).")
        if isinstance(error, ValidationError):
            return Transient("The provider sent a malformed event.")
        return error


def _why_unreachable(error: Exception) -> str:
    """Returns why no connection was made, or nothing if that is not what failed."""
    match error:
        case pool.BadProxy():
            return "its address is not a valid http:// or https:// URL"
        case aiohttp.InvalidURL():
            return "its address is not valid"
        case aiohttp.ClientHttpProxyError():
            return f"{error.status} {''.join(filter(str.isprintable, error.message))}"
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
