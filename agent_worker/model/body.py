"""Reads a response's body, whole or as server-sent events, within limits on its size."""

from collections.abc import AsyncGenerator, AsyncIterator
from encodings.utf_8 import IncrementalDecoder

from aiohttp import ClientResponse

# Its public reader takes only httpx's responses, through five more generators for each delta.
from httpx_sse._decoders import SSEDecoder, SSELineDecoder

from agent_worker.model.errors import ProviderError

MAX_EVENT_BYTES = 32 * 1024**2
MAX_REPLY_BYTES = 256 * 1024**2


async def read_events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[str]:
    """Yields the data of each event. httpx-sse sets no limits, so the bytes are counted first."""
    utf8, lines, events = IncrementalDecoder("replace"), SSELineDecoder(), SSEDecoder()
    event_bytes = reply_bytes = 0
    async for chunk in chunks:
        event_bytes += len(chunk)
        reply_bytes += len(chunk)
        _check_size("a reply", reply_bytes, MAX_REPLY_BYTES)
        _check_size("an event", event_bytes, MAX_EVENT_BYTES)
        for event in filter(None, map(events.decode, lines.decode(utf8.decode(chunk)))):
            event_bytes = 0
            yield event.data
    # Some servers leave out the blank line that ends their last event.
    for event in filter(None, map(events.decode, lines.decode(utf8.decode(b"\n\n")))):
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
