"""What travels over a channel: jobs and tunnels. Each holds a bounded amount of data."""

import threading
import time
from dataclasses import replace
from typing import Protocol

from agent_worker.lib.stop import POLL_SECONDS, Stop
from agent_worker.sandbox.guest import supervisor as wire
from agent_worker.sandbox.protocol import Command, Finished, SandboxBusy, Watch

# How long the guest may take to start, to take a request, or to confirm one.
GUEST_TIMEOUT_SECONDS = 15


class Unexpected(Exception):
    """The guest broke the protocol."""


class Carrier(Protocol):
    broken: str
    explanations: dict[bytes, str]

    def send(self, kind: bytes, number: int, payload: bytes = b"") -> None: ...

    def check(self) -> None: ...

    def close(self, why: str) -> None: ...


class Stream:
    def __init__(self, channel: Carrier, number: int) -> None:
        self.number = number
        self._channel = channel
        self._changed = threading.Condition()

    def deliver(self, kind: bytes, payload: bytes) -> None:
        with self._changed:
            self._take(kind, payload)
            self._changed.notify_all()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _take(self, kind: bytes, payload: bytes) -> None:
        raise NotImplementedError


class Job(Stream):
    def __init__(self, channel: Carrier, number: int, command: Command) -> None:
        super().__init__(channel, number)
        self._command = command
        self._output = {wire.HEAD: bytearray(), wire.TAIL: bytearray()}
        self._skipped = 0
        self._limits: set[str] = set()
        self._peeked = b""
        self._flushing = False
        self._result: Finished | None = None
        self._exit: Finished | None = None

    def run(self, stop: Stop | None, watch: Watch | None) -> Finished:
        began = time.monotonic()
        result = self._wait(self._command.timeout, stop, watch)
        if result is None:
            stopped = stop is not None and stop.requested
            result = replace(self._demand(wire.KILL), ended="stopped" if stopped else "timed_out")
        return replace(result, seconds=time.monotonic() - began)

    def write(self, data: bytes) -> None:
        self._channel.send(wire.DATA, self.number, data)

    def collect(self, seconds: float, stop: Stop | None, watch: Watch | None) -> Finished:
        began = time.monotonic()
        result = self._wait(seconds, stop, watch)
        if result is None and stop and stop.requested:
            result = replace(self._demand(wire.KILL), ended="stopped")
        elif result is None:
            self._flushing = True
            result = self._demand(wire.FLUSH)
        self._result = None
        return replace(result, seconds=time.monotonic() - began)

    def _demand(self, kind: bytes) -> Finished:
        self._channel.send(kind, self.number)
        result = self._wait(GUEST_TIMEOUT_SECONDS, None, None)
        if result is None:
            self._channel.close("it stopped answering")
            self._channel.check()
        assert result is not None
        return result

    def _wait(self, seconds: float, stop: Stop | None, watch: Watch | None) -> Finished | None:
        deadline, seen = time.monotonic() + seconds, 0
        while (left := deadline - time.monotonic()) > 0 and not (stop and stop.requested):
            with self._changed:
                if not (self._result or self._exit or self._channel.broken):
                    self._changed.wait(min(left, POLL_SECONDS))
                if result := self._result or self._exit:
                    return result
                head = self._output[wire.HEAD]
                fresh = bytes(head[seen:]) + self._peeked if watch else b""
                seen, self._peeked = len(head), b""
            self._channel.check()
            if watch:
                watch(fresh)
            if watch and seen == self._command.keep and not fresh:
                self._channel.send(wire.PEEK, self.number)
        return None

    def _take(self, kind: bytes, payload: bytes) -> None:
        if kind in self._output and len(self._output[kind]) + len(payload) <= self._command.keep:
            self._output[kind] += payload
        elif kind == wire.PEEK:
            self._peeked = payload
        elif kind == wire.SKIPPED:
            self._skipped = _number(payload)
        elif kind == wire.LIMIT and payload in self._channel.explanations:
            self._limits.add(self._channel.explanations[payload])
        elif kind == wire.EXIT:
            self._exit = replace(self._cut(), exit_code=_number(payload), ended="exited")
        elif kind == wire.FLUSH and self._flushing:
            self._result, self._flushing = self._cut(), False
        else:
            raise Unexpected

    def _cut(self) -> Finished:
        head, tail = map(bytes, self._output.values())
        result = Finished(0, "running", 0, head, self._skipped, tail, tuple(sorted(self._limits)))
        self._output, self._skipped = {wire.HEAD: bytearray(), wire.TAIL: bytearray()}, 0
        return result


class Tunnel(Stream):
    """A byte stream with flow control, so that a slow reader holds up no other stream."""

    def __init__(self, channel: Carrier, number: int) -> None:
        super().__init__(channel, number)
        self._unread = bytearray()
        self._credit = wire.CREDIT
        self._closed = False

    def recv(self, size: int) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self._over())
            data = bytes(self._unread[:size])
            del self._unread[:size]
        if not self._over():
            self._channel.send(wire.TAKEN, self.number, wire.NUMBER.pack(len(data)))
        return data

    def read_all(self) -> bytes:
        """Returns a short answer, which the guest ends by closing the tunnel."""
        with self._changed:
            if self._changed.wait_for(self._over, GUEST_TIMEOUT_SECONDS):
                return bytes(self._unread)
        raise SandboxBusy("The sandbox does not answer.")

    def sendall(self, data: bytes) -> None:
        for start in range(0, len(data), wire.CHUNK):
            part = data[start : start + wire.CHUNK]
            with self._changed:
                self._changed.wait_for(lambda: self._credit >= wire.CHUNK or self._over())
                if self._over():
                    raise BrokenPipeError
                self._credit -= len(part)
            self._channel.send(wire.DATA, self.number, part)

    def close(self) -> None:
        if not self._over():
            self._closed = True
            self._channel.send(wire.CLOSE, self.number)
            self.wake()

    def _over(self) -> bool:
        return self._closed or bool(self._channel.broken)

    def _take(self, kind: bytes, payload: bytes) -> None:
        if kind == wire.DATA and len(self._unread) + len(payload) <= wire.CREDIT:
            self._unread += payload
        elif kind == wire.TAKEN:
            self._credit += _number(payload)
        elif kind == wire.CLOSE:
            self._closed = True
        else:
            raise Unexpected


def _number(payload: bytes) -> int:
    if len(payload) != wire.NUMBER.size:
        raise Unexpected
    return int(wire.NUMBER.unpack(payload)[0])
