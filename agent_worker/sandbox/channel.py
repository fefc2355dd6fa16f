"""The host's end of the one connection into a sandbox. Whatever comes out of it is untrusted."""

import json
import socket
import time
from collections.abc import Callable
from typing import Literal

from agent_worker.sandbox.guest import supervisor as wire
from agent_worker.sandbox.protocol import Command, Finished
from agent_worker.stop import POLL_SECONDS, Stop

# How long the guest may take to start, to take a request, or to confirm a kill.
PATIENCE_SECONDS = 15


class ChannelBroken(Exception):
    pass


class Channel:
    """Runs one command at a time."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._buffer = bytearray()
        self._number = 0

    def wait_until_ready(self) -> None:
        frame = self._receive(PATIENCE_SECONDS)
        if frame is None or frame[0] != wire.READY:
            raise ChannelBroken("it did not answer")

    def run(
        self, command: Command, stop: Stop | None, watch: Callable[[bytes], None] | None
    ) -> Finished:
        self._number += 1
        request = {"argv": list(command.argv), "cwd": command.cwd, "keep": command.keep}
        began = time.monotonic()
        self._send(wire.RUN, json.dumps(request).encode() + b"\n" + command.stdin)
        output = {wire.HEAD: bytearray(), wire.TAIL: bytearray()}
        skipped, deadline = 0, began + command.timeout
        ended: Literal["exited", "timed_out", "stopped"] = "exited"
        while True:
            kind, payload = self._receive(POLL_SECONDS) or (wire.HEAD, b"")
            now = time.monotonic()
            if kind == wire.EXIT:
                head, tail = map(bytes, output.values())
                return Finished(_number(payload), ended, now - began, head, skipped, tail)
            if kind == wire.SKIPPED:
                skipped = _number(payload)
            elif kind in output and len(output[kind]) + len(payload) <= command.keep:
                output[kind] += payload
            else:
                raise ChannelBroken("it sent something unexpected")
            if watch and kind == wire.HEAD:
                watch(payload)
            if ended == "exited" and (now > deadline or (stop and stop.requested)):
                ended = "timed_out" if now > deadline else "stopped"
                deadline = now + PATIENCE_SECONDS
                self._send(wire.KILL)
            elif now > deadline:
                raise ChannelBroken("it could not end the command")

    def close(self) -> None:
        self._socket.close()

    def _send(self, kind: bytes, payload: bytes = b"") -> None:
        try:
            self._socket.settimeout(PATIENCE_SECONDS)
            self._socket.sendall(wire.HEADER.pack(kind, self._number, len(payload)) + payload)
        except OSError:
            raise ChannelBroken("it stopped listening") from None

    def _receive(self, seconds: float) -> tuple[bytes, bytes] | None:
        """The next frame, or None if it is not whole within the time."""
        deadline = time.monotonic() + seconds
        while (frame := self._take_frame()) is None and (left := deadline - time.monotonic()) > 0:
            try:
                self._socket.settimeout(left)
                data = self._socket.recv(4 * wire.CHUNK)
            except TimeoutError:
                break
            except OSError:
                data = b""
            if not data:
                raise ChannelBroken("its first process ended")
            self._buffer += data
        return frame

    def _take_frame(self) -> tuple[bytes, bytes] | None:
        if len(self._buffer) < wire.HEADER.size:
            return None
        kind, number, size = wire.HEADER.unpack_from(self._buffer)
        if number != self._number or size > wire.CHUNK:
            raise ChannelBroken("it sent something unexpected")
        end = wire.HEADER.size + size
        if len(self._buffer) < end:
            return None
        payload = bytes(self._buffer[wire.HEADER.size : end])
        del self._buffer[:end]
        return kind, payload


def _number(payload: bytes) -> int:
    if len(payload) != wire.NUMBER.size:
        raise ChannelBroken("it sent something unexpected")
    return int(wire.NUMBER.unpack(payload)[0])
