"""Runs asynchronous jobs side by side, for as long as all of them last."""

import asyncio
from collections.abc import Awaitable


async def first_of(*jobs: Awaitable[None]) -> None:
    """Waits until one of them ends, cancels the others, and raises what that one raised."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()
