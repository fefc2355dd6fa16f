"""A person's shell in a sandbox. Its output leaves here filtered, masked and recorded."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Self

from agent_worker.environment.guest_call import PYTHON
from agent_worker.events import TerminalCommand
from agent_worker.sandbox.protocol import Pipe, Sandbox
from agent_worker.terminal import guest
from agent_worker.terminal.escapes import EscapeFilter, Report
from agent_worker.terminal.guest import pty_shell as wire
from agent_worker.terminal.mask import StreamMask
from agent_worker.terminal.recorder import Recorder

_VARIABLES = {"TERM": "xterm-256color", "INPUTRC": "/dev/null"}


class Size(NamedTuple):
    rows: int
    columns: int


class Shell:
    """One thread reads `output`, and any other may call the rest."""

    def __init__(self, pipe: Pipe, key: str, mask: StreamMask, recorder: Recorder) -> None:
        self.exit_code: int | None = None
        self._pipe = pipe
        self._filter, self._mask, self._recorder = EscapeFilter(key), mask, recorder
        self._recording, self._sending = threading.Lock(), threading.Lock()

    @classmethod
    def start(
        cls, sandbox: Sandbox, folder: str, size: Size, mask: StreamMask, recorder: Recorder
    ) -> Self:
        key = secrets.token_hex(8)
        program = f"{_source('pty_shell.py')}\nmain({folder!a})"
        script = f'exec {PYTHON} -c "$0"'
        shell = cls(sandbox.serve(["bash", "-c", script, program], _VARIABLES), key, mask, recorder)
        shell._send(wire.START, f"_treadle_key={key}\n{_source('bashrc.bash')}".encode())
        shell.resize(size)
        return shell

    def type(self, keys: bytes) -> None:
        with self._recording:
            self._recorder.note_keys(keys)
        self._send(wire.DATA, keys)

    def resize(self, size: Size) -> None:
        with self._recording:
            self._recorder.resize(size.columns)
        self._send(wire.RESIZE, wire.SIZE.pack(*size))

    def running(self) -> TerminalCommand | None:
        with self._recording:
            return self._recorder.so_far()

    def hang_up(self) -> None:
        self._pipe.close()

    def output(self) -> Iterator[str]:
        """Yields what to draw, until the shell exits, is hung up on, or loses its sandbox."""
        try:
            for kind, payload in _frames(self._pipe):
                if kind != wire.DATA:
                    self.exit_code = int(payload[:3]) % 256 if payload.isdigit() else None
                    break
                yield self._take(payload)
        finally:
            self.hang_up()
            with self._recording:
                self._recorder.finish(self.exit_code)

    def _take(self, data: bytes) -> str:
        parts = self._filter.feed(data)
        with self._recording:
            for part in parts:
                if isinstance(part, Report):
                    self._recorder.take_report(part)
                else:
                    self._recorder.feed(part)
        return self._mask.feed("".join(part for part in parts if not isinstance(part, Report)))

    def _send(self, kind: bytes, payload: bytes) -> None:
        with self._sending, suppress(OSError):  # `output` finds out that it has ended.
            self._pipe.sendall(wire.frame(kind, payload))


def _frames(pipe: Pipe) -> Iterator[tuple[bytes, bytes]]:
    """Yields the guest's frames, until it ends or sends one that is too long."""
    buffer = bytearray()
    while data := pipe.recv(wire.CHUNK):
        buffer += data
        while len(buffer) >= wire.HEADER.size:
            kind, size = wire.HEADER.unpack_from(buffer)
            end = wire.HEADER.size + size
            if size > 2 * wire.CHUNK:
                return
            if len(buffer) < end:
                break
            yield kind, bytes(buffer[wire.HEADER.size : end])
            del buffer[:end]


@cache
def _source(name: str) -> str:
    return (files(guest) / name).read_text("utf-8")
