"""One end of a two-way byte stream with flow control, for threads and for coroutines."""

import asyncio
import json
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agent_worker.errors import TreadleError

CHUNK = 65536
WINDOW = 4 * CHUNK
"""How much may be on its way or unread in each direction."""
MAX_MESSAGE_BYTES = 32 * 2**20

READY = b"Y"  # The worker has taken the stream.
DATA = b"D"
TAKEN = b"A"  # SIZE: this many bytes were read, so as many more may be sent.
CLOSE = b"Z"
FAIL = b"F"  # Closes it with a sentence for the user.
LOST = b"L"  # The same, when the other end cannot be reached.
SIZE = struct.Struct(">I")

NOT_RUNNING = "This task's sandbox is not running."
WORKER_LOST = "The connection to the worker that runs this task's sandbox was lost."

Send = Callable[[bytes, bytes], None]


class RelayError(TreadleError):
    """The service refused or failed."""


class Unreachable(RelayError):
    """The task has no running sandbox, or its worker no longer answers."""


class Stream:
    """A `Pipe`. The methods that begin with `a` are for coroutines.

    Once the other end has closed, reading gives what is left and then b"", and sending raises
    BrokenPipeError. If that end failed or was lost, both raise RelayError instead.
    """

    def __init__(self, send: Send) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._waiters: set[Callable[[], object]] = set()
        self._unread = bytearray()
        self._unreported = 0
        self._credit = WINDOW
        self._ready = False
        self._failure: tuple[type[RelayError], str] | None = None
        self.closed = False

    def recv(self, size: int = CHUNK) -> bytes:
        self._wait(self._can_read)
        return self._read(size)

    async def arecv(self, size: int = CHUNK) -> bytes:
        await self._await(self._can_read)
        return self._read(size)

    def sendall(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            while not self._write(data[start : start + CHUNK]):
                self._wait(self._can_write)

    async def asendall(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            while not self._write(data[start : start + CHUNK]):
                await self._await(self._can_write)

    def send_json(self, value: Any) -> None:
        self.sendall(_message(value))

    async def asend_json(self, value: Any) -> None:
        await self.asendall(_message(value))

    def recv_json(self) -> Any:
        """Returns the next value of `send_json`. Raises EOFError at the stream's end."""
        data = bytearray()
        while missing := _missing(data):
            data += _unless_ended(self.recv(missing))
        return json.loads(data[SIZE.size :])

    async def arecv_json(self) -> Any:
        data = bytearray()
        while missing := _missing(data):
            data += _unless_ended(await self.arecv(missing))
        return json.loads(data[SIZE.size :])

    def wait_until_ready(self) -> None:
        self._wait(lambda: self._ready)

    async def await_ready(self) -> None:
        await self._await(lambda: self._ready)

    def close(self, failure: str = "") -> None:
        """Ends both directions, and wakes whoever waits. The other end raises `failure`."""
        with self._lock:
            was_closed, self.closed = self.closed, True
            self._unread.clear()
            self._wake()
        if not was_closed:
            self._send(FAIL if failure else CLOSE, failure.encode(errors="replace"))

    def deliver(self, kind: bytes, payload: bytes) -> None:
        """Takes a frame from the other end. It never waits."""
        with self._lock:
            if self.closed:
                return
            if kind == READY:
                self._ready = True
            elif kind == DATA:
                self._unread += payload
            elif kind == TAKEN:
                self._credit += SIZE.unpack(payload)[0]
            else:
                self.closed = True
                if kind != CLOSE:
                    self._failure = (Unreachable if kind == LOST else RelayError, payload.decode())
            self._wake()

    def _can_read(self) -> bool:
        return bool(self._unread)

    def _can_write(self) -> bool:
        return self._credit >= CHUNK

    def _read(self, size: int) -> bytes:
        with self._lock:
            data = bytes(self._unread[:size])
            del self._unread[:size]
            self._unreported += len(data)
            taken = self._unreported if self._unreported >= CHUNK and not self.closed else 0
            self._unreported -= taken
        if taken:
            self._send(TAKEN, SIZE.pack(taken))
        if not data:
            self._raise_failure()
        return data

    def _write(self, part: bytes) -> bool:
        with self._lock:
            if self.closed:
                self._raise_failure()
                raise BrokenPipeError
            if len(part) > self._credit:
                return False
            self._credit -= len(part)
        self._send(DATA, part)
        return True

    def _raise_failure(self) -> None:
        if self._failure:
            error, message = self._failure
            raise error(message)

    def _wait(self, is_time: Callable[[], bool]) -> None:
        while self._must_wait(is_time, (woken := threading.Event()).set):
            woken.wait()

    async def _await(self, is_time: Callable[[], bool]) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has ended.
                loop.call_soon_threadsafe(woken.set)

        try:
            while self._must_wait(is_time, wake):
                await woken.wait()
                woken.clear()
        finally:
            with self._lock:
                self._waiters.discard(wake)

    def _must_wait(self, is_time: Callable[[], bool], wake: Callable[[], object]) -> bool:
        with self._lock:
            if self.closed or is_time():
                return False
            self._waiters.add(wake)
            return True

    def _wake(self) -> None:
        while self._waiters:
            self._waiters.pop()()


def pair() -> tuple[Stream, Stream]:
    """Returns the two ends of a stream within this process."""
    first: Stream = Stream(lambda kind, payload: second.deliver(kind, payload))
    second: Stream = Stream(first.deliver)
    return first, second


def _message(value: Any) -> bytes:
    data = json.dumps(value).encode()
    if len(data) > MAX_MESSAGE_BYTES:
        raise RelayError(f"At most {MAX_MESSAGE_BYTES // 2**20} MB can be sent at once.")
    return SIZE.pack(len(data)) + data


def _missing(data: bytearray) -> int:
    whole = SIZE.size + (SIZE.unpack_from(data)[0] if len(data) >= SIZE.size else 0)
    return int(whole - len(data))


def _unless_ended(data: bytes) -> bytes:
    if not data:
        raise EOFError
    return data
