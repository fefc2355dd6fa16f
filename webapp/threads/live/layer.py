"""Listens to a group of the channel layer, through its outages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from channels.layers import BaseChannelLayer, get_channel_layer

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
REJOIN_SECONDS = 600
"""A layer forgets the members of a group after a day."""


def the_layer() -> BaseChannelLayer:
    layer = get_channel_layer()
    assert layer is not None
    return layer


async def keep_listening(
    group: str,
    hear: Callable[[dict[str, Any]], None],
    meanwhile: Callable[[str], Awaitable[None]] | None = None,
) -> None:
    """Passes on the group's messages until cancelled. `meanwhile` gets the listening channel."""
    while True:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(REJOIN_SECONDS):
                    await _listen(group, hear, meanwhile)
        except Exception as error:  # Listeners poll meanwhile.
            log.warning("The channel layer gives no messages: %s", error)
            await asyncio.sleep(RETRY_SECONDS)


async def _listen(
    group: str,
    hear: Callable[[dict[str, Any]], None],
    meanwhile: Callable[[str], Awaitable[None]] | None,
) -> None:
    layer = the_layer()
    channel, side = await layer.new_channel(), None
    try:
        await layer.group_add(group, channel)
        side = asyncio.ensure_future(meanwhile(channel)) if meanwhile else None
        while True:
            hear(await layer.receive(channel))
    finally:
        if side:
            side.cancel()
        with suppress(Exception):
            await layer.group_discard(group, channel)
