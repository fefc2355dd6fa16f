"""The host's end of the one connection into a sandbox. Whatever comes out of it is untrusted."""

import itertools
import marshal
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from agent_worker.sandbox.guest import supervisor as wire
from agent_worker.sandbox.limits import Limits
from agent_worker.sandbox.protocol import WORKSPACE, Command, Pipe, SandboxBusy, SandboxLost
from agent_worker.sandbox.streams import GUEST_TIMEOUT_SECONDS, Job, Stream, Tunnel, Unexpected

MAX_STREAMS = 512
MAX_DIALLED = wire.MAX_TUNNELS // 2
"""Connections into the sandbox. They must leave room for the agent's own, out of it."""


class Channel:
    """Carries any number of streams. One thread reads it, and never waits for anything else."""

    def __init__(
        self,
        connection: socket.socket,
        on_connect: Callable[[Pipe], None],
        limits: Limits | None = None,
        was_killed: Callable[[], bool] = lambda: False,
    ) -> None:
        """Takes a connection to a guest. Nothing is read until `open`.

        `on_connect` handles a connection to the guest's proxy port, on its own thread. `was_killed`
        is called if the guest ends unexpectedly.
        """
        self.broken = ""
        """Why the channel can no longer be used, or empty while it works."""
        self._limits = limits or Limits()
        self.explanations = self._limits.explanations()
        self._was_killed = was_killed
        self._socket = connection
        self._socket.settimeout(GUEST_TIMEOUT_SECONDS)
        self._on_connect = on_connect
        self._streams: dict[int, Stream] = {}
        self._numbers = itertools.count(1)
        self._answering = threading.Semaphore(MAX_STREAMS // 2)
        self._dialled: set[int] = set()
        self._dialling = threading.Semaphore(MAX_DIALLED)
        self._sending = threading.Lock()
        self._settled = threading.Event()

    def open(self) -> Self:
        threading.Thread(target=self._read, daemon=True).start()
        return self

    def wait_until_ready(self) -> None:
        if not self._settled.wait(GUEST_TIMEOUT_SECONDS):
            self.close("it did not answer")
        self.check()

    def start(self, command: Command) -> Job:
        job = Job(self, next(self._numbers), command)
        self._streams[job.number] = job
        names = ("cwd", "keep", "terminal", "stdin", "exempt", "system")
        request = {name: getattr(command, name) for name in names}
        self._ask(wire.RUN, job.number, argv=list(command.argv), env=dict(command.env), **request)
        return job

    def serve(self, argv: Sequence[str], env: Mapping[str, str], *, exempt: bool = False) -> Tunnel:
        tunnel = self._new_tunnel()
        request = {"argv": list(argv), "cwd": WORKSPACE, "env": dict(env), "exempt": exempt}
        self._ask(wire.SERVE, tunnel.number, **request)
        return tunnel

    def dial(self, port: int) -> Tunnel:
        if not self._dialling.acquire(timeout=GUEST_TIMEOUT_SECONDS):
            self.check()
            raise SandboxBusy(f"The sandbox already has {MAX_DIALLED} connections open.")
        tunnel = self._new_tunnel()
        self._dialled.add(tunnel.number)
        self.send(wire.DIAL, tunnel.number, wire.NUMBER.pack(port))
        return tunnel

    def ports(self) -> list[int]:
        tunnel = self._new_tunnel()
        self.send(wire.PORTS, tunnel.number)
        listed = tunnel.read_all()
        if len(listed) % wire.NUMBER.size:
            self.close("it sent something unexpected")
        self.check()
        return sorted({port for (port,) in wire.NUMBER.iter_unpack(listed) if 0 < port < 2**16})

    def send(self, kind: bytes, number: int, payload: bytes = b"") -> None:
        """Sends a frame. A failure shows when the stream is next waited for."""
        try:
            with self._sending:
                self._socket.sendall(wire.HEADER.pack(kind, number, len(payload)) + payload)
        except OSError:
            self.close("it stopped listening")

    def check(self) -> None:
        if self.broken:
            raise SandboxLost(f"The sandbox was lost: {self.broken}.")

    def close(self, why: str = "it was restarted") -> None:
        self.broken = self.broken or why
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._settled.set()
        for stream in list(self._streams.values()):
            stream.wake()

    def _new_tunnel(self) -> Tunnel:
        tunnel = Tunnel(self, next(self._numbers))
        self._streams[tunnel.number] = tunnel
        return tunnel

    def _ask(self, kind: bytes, number: int, **arguments: Any) -> None:
        """Sends a request. Marshal is safe in this direction, and any Python 3 reads version 2."""
        self.send(kind, number, marshal.dumps(arguments, 2))

    def _read(self) -> None:
        buffer = bytearray()
        try:
            while data := self._receive():
                buffer += data
                while frame := _take_frame(buffer):
                    self._deliver(*frame)
            if not self.broken and self._was_killed():
                self.close(self._limits.explain_kill())
        except Unexpected:
            self.close("it sent something unexpected")
        finally:
            self.close("its first process ended")
            with self._sending:
                self._socket.close()

    def _receive(self) -> bytes:
        while True:
            try:
                return self._socket.recv(4 * wire.CHUNK)
            except TimeoutError:
                continue
            except OSError:
                return b""

    def _deliver(self, kind: bytes, number: int, payload: bytes) -> None:
        if kind == wire.READY:
            self._settled.set()
        elif kind == wire.LIMIT and number == 0:
            self.close("it reached its limit of processes, and all of them were ended")
        elif kind == wire.CONNECTED:
            crowded = len(self._streams) >= MAX_STREAMS or not self._answering.acquire(False)
            if crowded or number < wire.FIRST_GUEST_NUMBER or number in self._streams:
                raise Unexpected
            self._streams[number] = tunnel = Tunnel(self, number)
            threading.Thread(target=self._answer, args=(tunnel,), daemon=True).start()
        elif number in self._streams:
            self._streams[number].deliver(kind, payload)
            if kind in (wire.EXIT, wire.CLOSE):
                del self._streams[number]
                if number in self._dialled:
                    self._dialled.remove(number)
                    self._dialling.release()
        else:
            raise Unexpected

    def _answer(self, tunnel: Tunnel) -> None:
        try:
            self._on_connect(tunnel)
        finally:
            tunnel.close()
            self._answering.release()


def _take_frame(buffer: bytearray) -> tuple[bytes, int, bytes] | None:
    if len(buffer) < wire.HEADER.size:
        return None
    kind, number, size = wire.HEADER.unpack_from(buffer)
    if size > wire.CHUNK:
        raise Unexpected
    end = wire.HEADER.size + size
    if len(buffer) < end:
        return None
    payload = bytes(buffer[wire.HEADER.size : end])
    del buffer[:end]
    return kind, number, payload
