"""The timed model on one event loop. A thread for each stream would be much of the load."""

import asyncio
import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Self

import uvloop

from agent_worker.history.items import Json
from agent_worker.scripted.replies import Events, say, stream
from benchmarks.model import TimedModel

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"


class CrowdModel(TimedModel):
    """Checks each request and sends each event just as `TimedModel` does."""

    edits = False
    """Each command also adds a line to a file, so that every checkpoint has something to store."""

    def __enter__(self) -> Self:
        self._loop = uvloop.new_event_loop()
        self._loop.run_until_complete(asyncio.start_server(self._serve, sock=self.socket))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"(?im)^content-length: (\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                answer = self.answer(head.split()[1], body)
                if isinstance(answer, Events):
                    await _send(writer, answer)
                else:  # `faults` has the reason.
                    writer.write(_NOT_FOUND)

    def _streamed(self, command: Json) -> Iterator[Json]:
        if self.edits:
            command["arguments"] = command["arguments"].replace("; seq", " >> steps.txt; seq")
        began, text = time.monotonic(), ""
        for number in range(1, self._deltas + 1):
            yield {"until": began + self._seconds * number / self._deltas}
            stop = "." if number % 10 == 0 else ""
            text += (word := f" t{time.time() * 1e6:.0f}{stop}")
            yield {"type": "response.output_text.delta", "item_id": "m", "delta": word}
        yield from (event for event in stream([say(text), command]) if "delta" not in event)


async def _send(writer: asyncio.StreamWriter, answer: Events) -> None:
    writer.write(_HEAD)
    for event in answer.events:
        if "until" in event:
            await asyncio.sleep(event["until"] - time.monotonic())
        elif writer.is_closing():
            return
        else:
            chunk = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            writer.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
    writer.write(b"0\r\n\r\n")
