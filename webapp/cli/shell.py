"""`treadle shell`: joins this terminal to a shell in a task's sandbox."""

import codecs
import json
import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection

from agent_worker.errors import TreadleError
from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.terminal import inert, tell

LOST = 255
"""The exit code when the shell gave none, as with ssh."""
LOST_CONNECTION = "The connection to Treadle was lost. Saved edits are kept."
# Undoes what a program that was cut off may have left on: colours, a scrolling region, another
# screen, character set or keypad, a hidden cursor, and reports of the mouse, focus and pastes.
_RESET = "\x1b[0m\x1b7\x1b[r\x1b8\x1b[?1047l\x1b(B\x0f\x1b>\x1b[?7;25h"
_RESET += "\x1b[?1;1000;1002;1003;1004;1006;2004l"


def open_shell(backend: Backend, task: Task) -> int:
    """Returns the shell's exit code."""
    server = backend.server(task)
    if not (os.isatty(0) and os.isatty(1)):
        raise TreadleError("`treadle shell` needs a terminal as its input and its output.")
    rows, columns = _size()
    with server.websocket(f"tasks/{task.id}/terminal/?rows={rows}&columns={columns}") as socket:
        first = _wait_for_shell(socket)
        tell("Commands are recorded in the transcript. To leave, type exit.", "dim")
        with _raw_mode(), _passing_input(socket):
            reason, code = _pass_output(socket, first)
    if code is None:
        tell(f"\n{reason}", "red")
    return LOST if code is None else code


def _wait_for_shell(socket: ClientConnection) -> str:
    """Returns the first output. Until then the terminal is as it was, so Ctrl-C gives up."""
    told = False
    with suppress(ConnectionClosed):
        for message in map(json.loads, socket):
            if "terminal" in message:
                return str(message["output"])
            if "ended" in message:
                raise TreadleError(message["ended"])
            if not told:
                tell(message["waiting"], "dim")
                told = True
    raise TreadleError(socket.close_reason or LOST_CONNECTION)


def _pass_output(socket: ClientConnection, first: str) -> tuple[str, int | None]:
    """Returns why the terminal ended, and the exit code if there is one."""
    _write(first)
    with suppress(ConnectionClosed):
        for message in map(json.loads, socket):
            if "ended" in message:
                return message["ended"], message["exit_code"]
            _write(message.get("output", ""))
            if "notice" in message:
                _write(f"\n[{inert(message['notice'])}]\n".replace("\n", "\r\n"))
    return socket.close_reason or LOST_CONNECTION, None


@contextmanager
def _passing_input(socket: ClientConnection) -> Iterator[None]:
    """Sends keys and sizes from a thread of their own, so that a paste holds up no output."""
    woken, wake = os.pipe()
    done = threading.Event()

    def send() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with suppress(ConnectionClosed, OSError):
            while (ready := select.select([0, woken], [], [])[0]) and not done.is_set():
                if woken in ready:
                    os.read(woken, 100)
                    socket.send(json.dumps({"size": _size()}))
                elif keys := os.read(0, 8000):
                    socket.send(json.dumps({"input": decoder.decode(keys)}))
                else:
                    socket.close()
                    return

    signal.signal(signal.SIGWINCH, lambda *_: os.write(wake, b"."))
    os.write(wake, b".")  # The window may have changed while the sandbox started.
    threading.Thread(target=send, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        os.write(wake, b".")


@contextmanager
def _raw_mode() -> Iterator[None]:
    def leave(number: int, _: FrameType | None) -> NoReturn:
        raise SystemExit(128 + number)

    before = termios.tcgetattr(0)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, leave)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        with suppress(OSError, termios.error):  # The window may have been closed.
            _write(_RESET)
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return min(rows or 24, 1000), min(columns or 80, 1000)


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()
