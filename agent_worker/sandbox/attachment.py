"""A container's standard input and output, as a plain socket."""

import selectors
import socket
import ssl
import struct
import threading
from contextlib import suppress
from typing import Any, Self

CHUNK = 65536
_HEADER = struct.Struct(">BxxxI")  # The engine's framing: which stream, and how many bytes.
_STDOUT = 1
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Attachment:
    """Relays a container's streams to a local socket.

    One thread handles both directions, since two cannot share a TLS connection.
    """

    def __init__(self, attached: Any) -> None:
        """Takes what the SDK's `attach_socket` returns."""
        self.socket, self._near = socket.socketpair()
        self._attached = attached
        self._engine: socket.socket = getattr(attached, "_sock", attached)
        self._errors = b""
        self._framed = bytearray()
        self._unsent = {self._engine: bytearray(), self._near: bytearray()}
        self._carrier = threading.Thread(target=self._carry, daemon=True)

    def open(self) -> Self:
        self._carrier.start()
        return self

    @property
    def last_error(self) -> str:
        return self._errors.decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self._carrier.join(5)
        self.socket.close()

    def _carry(self) -> None:
        with suppress(OSError), self._near:
            self._engine.setblocking(False)
            self._near.setblocking(False)
            while self._step():
                pass
            self._near.settimeout(5)
            self._near.sendall(self._unsent[self._near])
        with suppress(OSError):
            self._engine.shutdown(socket.SHUT_RDWR)
        # The SDK's response buffers the socket. Closed after that, it logs an error on Python 3.13.
        self._attached._response.raw.close()
        self._engine.close()

    def _step(self) -> bool:
        """Waits for data or room, and relays what it can. Returns False once an end has closed."""
        with selectors.DefaultSelector() as selector:
            for end, other in ((self._engine, self._near), (self._near, self._engine)):
                events = selectors.EVENT_READ if len(self._unsent[other]) < CHUNK else 0
                if self._unsent[end]:
                    events |= selectors.EVENT_WRITE
                if events:
                    selector.register(end, events)
            ready = selector.select()
        for key, events in ready:
            end = self._engine if key.fileobj is self._engine else self._near
            if events & selectors.EVENT_READ and not self._read(end):
                return False
            if events & selectors.EVENT_WRITE:
                with suppress(*_NOT_YET):
                    del self._unsent[end][: end.send(self._unsent[end])]
        return True

    def _read(self, end: socket.socket) -> bool:
        try:
            data = end.recv(CHUNK)  # More than a TLS record, so none is left half read.
        except _NOT_YET:
            return True
        if end is self._near:
            self._unsent[self._engine] += data
        else:
            self._unframe(data)
        return bool(data)

    def _unframe(self, data: bytes) -> None:
        self._framed += data
        while len(self._framed) >= _HEADER.size:
            stream, size = _HEADER.unpack_from(self._framed)
            end = _HEADER.size + size
            if len(self._framed) < end:
                return
            if stream == _STDOUT:
                self._unsent[self._near] += self._framed[_HEADER.size : end]
            else:
                self._errors = (self._errors + self._framed[_HEADER.size : end])[-4096:]
            del self._framed[:end]
