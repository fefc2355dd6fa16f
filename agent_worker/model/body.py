"""Reads a response's body, whole or as server-sent events, within limits on its size."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import httpx
from aiohttp import ClientResponse
from httpx_sse import EventSource

from agent_worker.model.errors import ProviderError

MAX_EVENT_BYTES = 32 * 1024**2
MAX_REPLY_BYTES = 256 * 1024**2


async def read_events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[str]:
    """Yields the data of each event. httpx-sse sets no limits, so the bytes are counted first."""
    event_bytes = reply_bytes = 0

    async def counted() -> AsyncIterator[bytes]:
        nonlocal event_bytes, reply_bytes
        async for chunk in chunks:
            event_bytes += len(chunk)
            reply_bytes += len(chunk)
            _check_size("a reply", reply_bytes, MAX_REPLY_BYTES)
            _check_size("an event", event_bytes, MAX_EVENT_BYTES)
            yield chunk
        yield b"\n\n"  # Some servers leave out the blank line that ends their last event.

    # httpx-sse reads only httpx's responses. The server's own header may name a wrong charset.
    utf8 = httpx.Response(200, headers={"Content-Type": "text/event-stream"}, content=counted())
    async with aclosing(EventSource(utf8).aiter_sse()) as events:
        async for event in events:
            event_bytes = 0
            yield event.data


async def read_whole(chunks: AsyncIterator[bytes]) -> bytes:
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        _check_size("a reply", len(data), MAX_EVENT_BYTES)
    return bytes(data)


def chunks_of(response: ClientResponse) -> AsyncIterator[bytes]:
    """Returns the body, unpacked. aiohttp would pass on one that has several layers as it is."""
    if "," in ",".join(response.headers.getall("content-encoding", ())):
        raise ProviderError(
            "The provider compressed its reply more than once, so it was not read. "
            "Check the base URL, and any gateway in front of the provider."
        )
    return response.content.iter_any()


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ProviderError(
            f"The provider sent {what} larger than {limit // 1024**2} MB, so none of it was run. "
            "Check the base URL, or retry with another model."
        )
