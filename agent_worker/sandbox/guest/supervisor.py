"""The sandbox's first process. It serves the host over its standard input and output.

As process 1 it cannot be killed or stopped from inside, and when it ends, everything ends.
A frame in either direction is HEADER (kind, stream number, length) and then the payload.
A stream is a job, whose output may lose its middle, or a tunnel, which loses nothing.
Every turn waits for its start and pays for its memory, so it does without json, pathlib and typing.
"""

# ruff: noqa: PTH123, PTH208
from __future__ import annotations

import fcntl
import itertools
import marshal
import os
import resource
import selectors
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

from agent_worker.sandbox.guest.memfd import memory_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from agent_worker.sandbox.guest.variables import Variables
    from agent_worker.sandbox.guest.watchdog import Watchdog

HEADER = struct.Struct(">cII")
NUMBER = struct.Struct(">q")
SECONDS_TO_EXIT = 3
GATHER_SECONDS = 0.02
CHUNK = 65536
CREDIT = 8 * CHUNK  # How much of a tunnel's data may be on its way in each direction.
FIRST_GUEST_NUMBER = 2**31
MAX_TUNNELS = 128

# From the host.
RUN = b"R"  # The arguments of `run`, marshalled.
SERVE = b"V"  # Those of `serve`: a program whose standard input and output are a tunnel.
DIAL = b"O"  # NUMBER: a port. A tunnel to whatever listens there, which is closed if nothing does.
PORTS = b"N"  # A tunnel that gives a NUMBER for each port that can be dialled.
KILL = b"K"
FLUSH = b"F"  # Send the tail, answer with FLUSH, and begin a new head.
PEEK = b"P"  # Answer with PEEK: the newest of the tail, only to be shown.
# To the host.
READY = b"Y"
HEAD = b"H"  # Output, until `keep` bytes have gone.
TAIL = b"T"  # The last `keep` bytes of the rest.
SKIPPED = b"S"  # NUMBER: the bytes between head and tail.
LIMIT = b"L"  # The name of a limit that was reached while the job ran.
EXIT = b"X"  # NUMBER: the exit code. A job's last frame.
CONNECTED = b"C"  # A new tunnel: something has connected to the proxy's port.
# Both ways.
DATA = b"D"  # For a tunnel, or a job's terminal.
TAKEN = b"A"  # NUMBER: this many bytes of DATA were passed on, so as many more may be sent.
CLOSE = b"Z"

selector = selectors.DefaultSelector()
watchdog: Watchdog
variables: Variables
proxy_port = 0
flush_at = 0.0  # When the output that is being gathered must go, if there is any.
told: Counter[bytes] = Counter()  # How often each limit had been reached at the last LIMIT.


def send(kind: bytes, number: int, payload: bytes = b"") -> None:
    """Sends a frame. Output waits briefly for more, so a quick command wakes the host only once."""
    global flush_at
    for start in range(0, len(payload) or 1, CHUNK):
        part = payload[start : start + CHUNK]
        sys.stdout.buffer.write(HEADER.pack(kind, number, len(part)) + part)
    if kind == HEAD:
        flush_at = flush_at or time.monotonic() + GATHER_SECONDS
    else:
        flush()


def flush() -> None:
    global flush_at
    sys.stdout.buffer.flush()
    flush_at = 0


def receive(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = os.read(0, min(size - len(data), 16 * CHUNK))
        if not chunk:
            os._exit(0)
        data += chunk
    return bytes(data)


class Stream:
    """A file descriptor that is read and written without ever blocking."""

    def __init__(self, number: int, descriptor: int) -> None:
        self.number = number
        self.descriptor: int | None = descriptor
        self.unwritten = bytearray()
        self.reading = True
        os.set_blocking(descriptor, False)
        self.watch()

    def watch(self) -> None:
        if self.descriptor is not None:
            with suppress(KeyError):
                selector.unregister(self.descriptor)
            events = selectors.EVENT_READ if self.reading else 0
            if self.unwritten:
                events |= selectors.EVENT_WRITE
            if events:
                selector.register(self.descriptor, events, self.ready)

    def ready(self) -> None:
        if self.unwritten and self.descriptor is not None:
            try:
                written = os.write(self.descriptor, self.unwritten)
            except OSError as error:
                written = 0 if isinstance(error, BlockingIOError) else len(self.unwritten)
            del self.unwritten[:written]
            self.wrote(written)
            self.watch()
        self.read()

    def read(self) -> bool:
        """Passes some data on, and says whether there was any."""
        if self.descriptor is None or not self.reading:
            return False
        try:
            data = os.read(self.descriptor, CHUNK)
        except BlockingIOError:
            return False
        except OSError:  # How a terminal, or a connection that was reset, ends.
            data = b""
        if data:
            self.took(data)
        else:
            self.close()
        return bool(data)

    def close(self) -> None:
        if self.descriptor is not None:
            with suppress(KeyError):
                selector.unregister(self.descriptor)
            os.close(self.descriptor)
            self.descriptor = None

    def handle(self, kind: bytes, payload: bytes) -> None:
        if kind == DATA:
            self.unwritten += payload
            self.watch()

    def took(self, data: bytes) -> None:
        raise NotImplementedError

    def wrote(self, size: int) -> None:
        pass


streams: dict[int, Stream] = {}
children: dict[int, tuple[subprocess.Popen[bytes], Callable[[int], None]]] = {}


class Tunnel(Stream):
    credit = CREDIT
    closing = False

    def took(self, data: bytes) -> None:
        send(DATA, self.number, data)
        self.grant(-len(data))

    def grant(self, size: int) -> None:
        self.credit += size
        self.reading = self.credit >= CHUNK
        self.watch()

    def wrote(self, size: int) -> None:
        send(TAKEN, self.number, NUMBER.pack(size))
        if self.closing and not self.unwritten:
            self.close()

    def handle(self, kind: bytes, payload: bytes) -> None:
        super().handle(kind, payload)
        if kind == TAKEN:
            self.grant(NUMBER.unpack(payload)[0])
        elif kind == CLOSE:
            self.closing = True
            self.wrote(0)

    def close(self) -> None:
        super().close()
        if streams.pop(self.number, None):
            send(CLOSE, self.number)


class Served(Tunnel):
    """Ends a program and what it started once its stream closes, as the sandbox may last hours."""

    pid = 0

    def handle(self, kind: bytes, payload: bytes) -> None:
        super().handle(kind, payload)
        if kind == CLOSE:  # The stream stays open if the program does not read the rest.
            self.kill_soon()

    def close(self) -> None:
        super().close()
        self.kill_soon()

    def kill_soon(self) -> None:
        pid, self.pid = self.pid, 0
        if pid:
            timer = threading.Timer(SECONDS_TO_EXIT, kill_family, [pid])
            timer.daemon = True
            with suppress(RuntimeError):  # The limit on processes counts threads too.
                timer.start()


class Job(Stream):
    def __init__(self, number: int, descriptor: int, pid: int, keep: int) -> None:
        super().__init__(number, descriptor)
        self.pid = pid
        self.keep = self.room = keep
        self.tail = bytearray()
        self.beyond_head = self.unpeeked = 0
        self.reached_before = watchdog.reached()
        # A quick command ends before a sample finds what it wrote, so the next one tells of that.
        self.reached_before[b"disk"] = told[b"disk"]

    def took(self, data: bytes) -> None:
        # After the end it is still read, so that a server left in the background can go on.
        if self.number in streams:
            head, rest = data[: self.room], data[self.room :]
            if head:
                self.room -= len(head)
                send(HEAD, self.number, head)
            self.beyond_head += len(rest)
            self.unpeeked += len(rest)
            self.tail += rest
            del self.tail[: -self.keep]

    def handle(self, kind: bytes, payload: bytes) -> None:
        super().handle(kind, payload)
        if kind == KILL:
            kill_family(self.pid)
        elif kind == PEEK and self.unpeeked:
            send(PEEK, self.number, bytes(self.tail[-min(self.unpeeked, CHUNK) :]))
            self.unpeeked = 0
        elif kind == FLUSH:
            self.send_tail()
            send(FLUSH, self.number)

    def send_tail(self) -> None:
        if self.tail:
            send(SKIPPED, self.number, NUMBER.pack(self.beyond_head - len(self.tail)))
            send(TAIL, self.number, bytes(self.tail))
        self.tail, self.beyond_head, self.room = bytearray(), 0, self.keep

    def finish(self, code: int) -> None:
        # Bounded, because a child in the background may hold the pipe and keep writing.
        for _ in range(32):
            if not self.read():
                break
        self.send_tail()
        if self.pid not in watchdog.exempt:
            reached = watchdog.reached(look=bool(code))
            for name in reached - self.reached_before:
                told[name] = reached[name]
                send(LIMIT, self.number, name)
        del streams[self.number]
        send(EXIT, self.number, NUMBER.pack(code))


def kill_family(leader: int) -> None:
    """Kills a session and all its descendants."""
    with suppress(OSError):
        os.killpg(leader, signal.SIGSTOP)  # No more forks while the family is counted.
    offspring: dict[int, list[int]] = {}
    doomed = [leader]
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:
            _, parent, _, session = stat.read().rpartition(b")")[2].split()[:4]
            family = leader if int(session) == leader else int(parent)
            offspring.setdefault(family, []).append(int(name))
    for pid in doomed:
        doomed += offspring.pop(pid, [])
    for pid in [-leader, *doomed]:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def spawn(argv: list[str], exempt: bool, **options: Any) -> subprocess.Popen[bytes]:
    try:
        with watchdog.killing:
            process = subprocess.Popen(argv, start_new_session=True, **options)
            if exempt:
                watchdog.exempt.add(process.pid)
            return process
    except BlockingIOError:
        send(LIMIT, 0)
        sys.exit(1)
    finally:
        watchdog.wake()


def run(
    number: int,
    stdin: bytes,
    argv: list[str],
    cwd: str,
    keep: int,
    terminal: bool,
    env: dict[str, str],
    exempt: bool,
    system: bool,
) -> None:
    ours, theirs = os.openpty() if terminal else os.pipe()
    options: dict[str, Any] = {"cwd": cwd, "stdout": theirs, "stderr": theirs}
    options.update(variables.options(argv, env, system))
    options["stdin"] = theirs if terminal else subprocess.DEVNULL
    with ExitStack() as opened:
        opened.callback(os.close, theirs)
        if stdin and not terminal:
            options["stdin"] = source = opened.enter_context(memory_file())
            source.write(stdin)
            source.seek(0)
        if terminal:
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 160, 0, 0))
            options["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # For Ctrl-C.
        try:
            process = spawn(argv, exempt, **options)
        except (OSError, ValueError) as error:
            os.close(ours)
            name, reason = getattr(error, "filename", None), getattr(error, "strerror", error)
            text = (
                f"Cannot {'use the folder' if name == cwd else 'run'} {name or argv[0]}: {reason}"
            )
            send(HEAD, number, text.encode(errors="replace")[:1000] + b"\n")
            send(EXIT, number, NUMBER.pack(127 if isinstance(error, FileNotFoundError) else 126))
        else:
            streams[number] = job = Job(number, ours, process.pid, keep)
            children[process.pid] = (process, job.finish)


def serve(number: int, argv: list[str], cwd: str, env: dict[str, str], exempt: bool) -> None:
    ours, theirs = socket.socketpair()
    streams[number] = tunnel = Served(number, ours.detach())
    # If it cannot start, its end of the tunnel closes, which tells the host.
    with theirs, suppress(OSError, ValueError):
        pipes = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.DEVNULL}
        process = spawn(argv, exempt, cwd=cwd, **variables.options(argv, env, False), **pipes)
        children[process.pid] = (process, lambda code: None)
        tunnel.pid = process.pid


def listening() -> dict[int, tuple[socket.AddressFamily, str]]:
    """Returns the ports that programs listen on, each with an address that reaches it."""
    found = {}
    for table, family in (("tcp6", socket.AF_INET6), ("tcp", socket.AF_INET)):
        with suppress(OSError), open(f"/proc/net/{table}") as rows:
            for _, local, _, state, *_ in map(str.split, rows):
                if state == "0A":
                    digits, port = local.split(":")
                    words = [int(digits[n : n + 8], 16) for n in range(0, len(digits), 8)]
                    address = socket.inet_ntop(family, struct.pack(f"={len(words)}I", *words))
                    own = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
                    found[int(port, 16)] = (family, own)
    found.pop(proxy_port, None)
    return found


def dial(number: int, port: int) -> None:
    try:
        family, address = listening()[port]
        connection = socket.socket(family)
    except (KeyError, OSError):
        send(CLOSE, number)
        return
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.connect_ex((address, port))  # A failure shows when it is read.
    streams[number] = Tunnel(number, connection.detach())


def handle_frame() -> None:
    kind, number, size = HEADER.unpack(receive(HEADER.size))
    payload = receive(size)
    if kind == RUN:
        run(number, **marshal.loads(payload))
    elif kind == SERVE:
        serve(number, **marshal.loads(payload))
    elif kind == DIAL:
        dial(number, *NUMBER.unpack(payload))
    elif kind == PORTS:
        send(DATA, number, b"".join(map(NUMBER.pack, listening())))
        send(CLOSE, number)
    elif number in streams:
        streams[number].handle(kind, payload)


def reap_children() -> None:
    """Sets up the reaping of children, including the orphans that process 1 inherits."""
    wakeup, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)

    def reap() -> None:
        os.read(wakeup, CHUNK)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if pid in children:
                    process, finish = children.pop(pid)
                    killed = os.WIFSIGNALED(status)
                    code = 128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status)
                    process.returncode = code
                    finish(code)
                    watchdog.exempt.discard(pid)

    selector.register(wakeup, selectors.EVENT_READ, reap)


def offer_proxy() -> None:
    """Opens the only way out: a port whose connections the host answers as an HTTP proxy."""
    global proxy_port
    listener = socket.create_server(("127.0.0.1", 0))
    proxy_port = listener.getsockname()[1]
    numbers = itertools.count(FIRST_GUEST_NUMBER)
    variables.announce_proxy(proxy_port)

    def accept() -> None:
        with suppress(OSError):
            connection = listener.accept()[0]
            if len(streams) >= MAX_TUNNELS:
                connection.close()
                return
            tunnel = Tunnel(next(numbers), connection.detach())
            streams[tunnel.number] = tunnel
            send(CONNECTED, tunnel.number)

    selector.register(listener, selectors.EVENT_READ, accept)


def harden() -> None:
    # Process 1 gets only the signals that it handles, and Python handles this one by default.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # When the host runs out of memory, a sandbox goes first. Under bubblewrap /proc is
    # read-only, and the launcher has set this.
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb") as score:
        score.write(b"1000")
    with suppress(ImportError):
        import ctypes

        # PR_SET_DUMPABLE: commands share our user, and could otherwise trace us.
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)


def main(started: Watchdog, given: Variables) -> None:
    global watchdog, variables
    watchdog, variables = started, given
    harden()
    reap_children()
    offer_proxy()
    selector.register(0, selectors.EVENT_READ, handle_frame)
    send(READY, 0)
    while True:
        for key, _ in selector.select(flush_at - time.monotonic() if flush_at else None):
            key.data()
        if flush_at and flush_at <= time.monotonic():
            flush()
