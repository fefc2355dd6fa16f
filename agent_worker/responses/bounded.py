"""Reads a provider's response, and gives up on one that would fill the memory."""

from collections.abc import Iterator

import httpx
from httpx_sse import EventSource

from agent_worker.responses.errors import ProviderError

MAX_EVENT_BYTES = 32 * 1024**2
MAX_REPLY_BYTES = 256 * 1024**2


def events(response: httpx.Response) -> Iterator[str]:
    """Each event's data."""
    unfinished = 0

    def chunks() -> Iterator[bytes]:
        nonlocal unfinished
        whole = 0
        for chunk in response.iter_bytes():
            whole += len(chunk)
            unfinished += len(chunk)
            _check("an event", unfinished, MAX_EVENT_BYTES)
            _check("a reply", whole, MAX_REPLY_BYTES)
            yield chunk

    counted = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=chunks())
    for event in EventSource(counted).iter_sse():
        unfinished = 0
        yield event.data


def body(response: httpx.Response) -> bytes:
    """Of a response that is no stream, and so counts as one event."""
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        _check("a reply", len(data), MAX_EVENT_BYTES)
    return bytes(data)


def _check(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ProviderError(
            f"The provider sent {what} larger than {limit // 1024**2} MB, so none of it was run. "
            "Check the base URL, or retry with another model."
        )
