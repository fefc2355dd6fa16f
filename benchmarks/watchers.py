"""Opens a websocket for each line of task and session, and prints every delta's delay in ms."""

import asyncio
import json
import re
import sys
import time

import uvloop
from websockets.asyncio.client import connect

URL = sys.argv[1]
STAMP = re.compile(r"\bt(\d{16})\b")
delays: list[float] = []


async def watch(task: str, session: str) -> None:
    address = f"{URL.replace('http', 'ws', 1)}/ws{task}"
    headers = {"Origin": URL, "Cookie": f"treadle_session={session}"}
    seen: set[str] = set()
    options = {"proxy": None, "ping_interval": None, "open_timeout": 120, "max_size": None}
    async with connect(address, additional_headers=headers, **options) as socket:
        async for message in socket:
            now = time.time() * 1000
            for stamp in set(STAMP.findall(message)) - seen:
                seen.add(stamp)
                delays.append(now - int(stamp) / 1000)
            if "All steps are done." in message:
                return


async def main() -> None:
    async with asyncio.TaskGroup() as group:
        while line := await asyncio.to_thread(sys.stdin.readline):
            group.create_task(watch(*line.split()))


uvloop.run(main())
print(json.dumps(delays))
