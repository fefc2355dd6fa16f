"""Runs Bash on a pseudo-terminal, and carries that over standard input and output.

A frame in either direction is HEADER (kind and length) and then the payload.
"""

from __future__ import annotations

import fcntl
import os
import pty
import select
import shutil
import signal
import struct
import termios
import time
from contextlib import suppress

HEADER = struct.Struct(">cI")
SIZE = struct.Struct(">HH")
CHUNK = 32768
MAX_UNREAD = 4 * 1024**2
# Output is gathered for so long, so that what a program prints at once is masked at once.
QUIET_SECONDS, GATHER_SECONDS = 0.002, 0.02
_IUTF8 = 0o40000

START = b"S"  # The first frame: the shell's start-up file.
RESIZE = b"R"  # SIZE: rows and columns.
DATA = b"D"  # Keys one way, and output the other.
EXIT = b"X"  # The exit code, in digits.


def frame(kind: bytes, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


def send(kind: bytes, payload: bytes) -> None:
    data = frame(kind, payload)
    while data:
        data = data[os.write(1, data) :]


def read_exactly(size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = os.read(0, size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data


def receive() -> tuple[bytes, bytes]:
    kind, size = HEADER.unpack(read_exactly(HEADER.size))
    return kind, read_exactly(size)


def resize(terminal: int, size: bytes) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *SIZE.unpack(size), 0, 0))


def become_shell(start_up: bytes, size: bytes, folder: str) -> None:
    resize(0, size)
    modes = termios.tcgetattr(0)
    modes[0] |= _IUTF8  # So that Backspace removes a whole character.
    termios.tcsetattr(0, termios.TCSANOW, modes)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    with suppress(OSError):
        os.chdir(folder)
    script, writer = os.pipe()
    os.write(writer, f"exec {script}<&-\n".encode() + start_up)
    os.set_inheritable(script, True)
    # The system's, not one that the agent has put first.
    bash = shutil.which("bash", path=f"/usr/local/bin:/usr/bin:/bin:{os.environ['PATH']}") or "bash"
    os.execv(bash, ["bash", "--rcfile", f"/dev/fd/{script}", "-i"])


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.open = True
        self.unread = bytearray()
        self.unsent = b""
        self.overflowed = False
        os.set_blocking(descriptor, False)

    def take_frame(self) -> None:
        kind, payload = receive()
        if kind == RESIZE:
            resize(self.descriptor, payload)
        elif self.overflowed and self.unread:
            return
        elif len(self.unread) < MAX_UNREAD:
            self.overflowed = False
            self.unread += payload
        else:
            self.overflowed = True
            send(DATA, b"\r\n[Over 4 MB of input is waiting, so the rest was dropped.]\r\n")

    def type_keys(self) -> None:
        with suppress(OSError):
            del self.unread[: os.write(self.descriptor, self.unread[:CHUNK])]

    def pass_output(self) -> bool:
        """Sends what has been printed, and says whether there was anything."""
        data, self.unsent = self.unsent, b""
        deadline, quiet = time.monotonic() + GATHER_SECONDS, False
        while not quiet and len(data) < CHUNK and time.monotonic() < deadline:
            more = self.read()
            data += more
            quiet = not more
        if not quiet:  # The rest of the last line is about to follow.
            end = data.rfind(b"\n") + 1 or len(data)
            data, self.unsent = data[:end], data[end:]
        if data:
            send(DATA, data)
        return bool(data)

    def read(self) -> bytes:
        if select.select([self.descriptor], [], [], QUIET_SECONDS)[0]:
            try:
                return os.read(self.descriptor, CHUNK)
            except OSError as error:
                self.open = isinstance(error, BlockingIOError)
        return b""


def carry(terminal: Terminal, shell: int, child_ended: int) -> int:
    """Passes keys and output on until the shell ends, and returns its exit code."""
    while True:
        ended, status = os.waitpid(shell, os.WNOHANG)
        if ended:
            break
        own = [terminal.descriptor] if terminal.open else []
        readable, writable, _ = select.select(
            [0, child_ended, *own],
            own if terminal.unread else [],
            [],
            0 if terminal.unsent else None,
        )
        if child_ended in readable:
            os.read(child_ended, CHUNK)
        if 0 in readable:
            terminal.take_frame()
        if writable:
            terminal.type_keys()
        if terminal.unsent or terminal.descriptor in readable:
            terminal.pass_output()
    for _ in range(8):  # Bounded, because a job in the background may keep writing.
        if not terminal.pass_output():
            break
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def main(folder: str) -> None:
    """Serves until the shell or the input ends. The exit hangs up, as a closed window does."""
    start_up, size = receive()[1], receive()[1]
    child_ended, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(alarm)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    shell, descriptor = pty.fork()
    if not shell:
        become_shell(start_up, size, folder)
    with suppress(EOFError, OSError):
        send(EXIT, str(carry(Terminal(descriptor), shell, child_ended)).encode())
