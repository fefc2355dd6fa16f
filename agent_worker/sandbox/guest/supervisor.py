"""The sandbox's first process. It runs commands for the host, over its standard input and output.

As process 1 it cannot be killed or stopped from inside, and when it ends, everything ends.
A frame in either direction is HEADER (kind, command number, length) and then the payload.
"""

from __future__ import annotations

import json
import os
import resource
import selectors
import signal
import struct
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

HEADER = struct.Struct(">cII")
NUMBER = struct.Struct(">q")
CHUNK = 65536
MAX_PROCESSES = 4096

# From the host.
RUN = b"R"  # A line of JSON (argv, cwd, keep), then the command's standard input.
KILL = b"K"
# To the host.
READY = b"Y"
HEAD = b"H"  # Output, until `keep` bytes have gone.
TAIL = b"T"  # The last `keep` bytes of the rest, once the command has ended.
SKIPPED = b"S"  # NUMBER: the bytes between head and tail.
EXIT = b"X"  # NUMBER: the exit code. Always the last frame.


def send(kind: bytes, number: int, payload: bytes = b"") -> None:
    for start in range(0, len(payload) or 1, CHUNK):
        part = payload[start : start + CHUNK]
        sys.stdout.buffer.write(HEADER.pack(kind, number, len(part)) + part)
    sys.stdout.buffer.flush()


def receive(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = os.read(0, min(size - len(data), 16 * CHUNK))
        if not chunk:
            sys.exit(0)
        data += chunk
    return bytes(data)


class Job:
    def __init__(self, number: int, argv: list[str], cwd: str, keep: int, stdin: bytes) -> None:
        self.number = number
        self.keep = self.room = keep
        self.tail = bytearray()
        self.beyond_head = 0
        self.ended = False
        with os.fdopen(os.memfd_create("stdin"), "w+b") as source:
            source.write(stdin)
            source.seek(0)
            self.process = subprocess.Popen(
                argv,
                cwd=cwd,
                stdin=source if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        assert self.process.stdout
        self.pipe = self.process.stdout
        os.set_blocking(self.pipe.fileno(), False)

    def read(self) -> bytes | None:
        """Pass some output on, and return it: empty at the pipe's end, None if none is waiting."""
        try:
            data = os.read(self.pipe.fileno(), CHUNK)
        except BlockingIOError:
            return None
        # After the end it is still read, so that a server left in the background can go on.
        if not self.ended:
            head, rest = data[: self.room], data[self.room :]
            if head:
                self.room -= len(head)
                send(HEAD, self.number, head)
            self.beyond_head += len(rest)
            self.tail += rest
            del self.tail[: -self.keep]
        return data

    def finish(self, status: int) -> None:
        # Bounded, because a child in the background may hold the pipe and keep writing.
        for _ in range(32):
            if self.pipe.closed or not self.read():
                break
        code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        self.ended, self.process.returncode = True, code
        if self.tail:
            send(SKIPPED, self.number, NUMBER.pack(self.beyond_head - len(self.tail)))
            send(TAIL, self.number, bytes(self.tail))
            self.tail.clear()
        send(EXIT, self.number, NUMBER.pack(code))

    def kill(self) -> None:
        """End the command's session and all that descends from it."""
        leader = self.process.pid
        with suppress(OSError):
            os.killpg(leader, signal.SIGSTOP)  # No more forks while the family is counted.
        children: dict[int, list[int]] = {}
        doomed = [leader]
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError, ValueError):
                _, parent, _, session = stat.read_bytes().rpartition(b")")[2].split()[:4]
                family = leader if int(session) == leader else int(parent)
                children.setdefault(family, []).append(int(stat.parent.name))
        for pid in doomed:
            doomed += children.pop(pid, [])
        for pid in [-leader, *doomed]:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


class Supervisor:
    def __init__(self) -> None:
        self.jobs: dict[int, Job] = {}
        self.selector = selectors.DefaultSelector()
        self.selector.register(0, selectors.EVENT_READ, self.obey)
        self.wakeup, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.selector.register(self.wakeup, selectors.EVENT_READ, self.reap)

    def serve(self) -> None:
        send(READY, 0)
        while True:
            for key, _ in self.selector.select():
                key.data()

    def obey(self) -> None:
        kind, number, size = HEADER.unpack(receive(HEADER.size))
        payload = receive(size)
        if kind == RUN:
            self.start(number, payload)
        for job in self.jobs.values():
            if kind == KILL and job.number == number:
                job.kill()

    def start(self, number: int, payload: bytes) -> None:
        line, _, stdin = payload.partition(b"\n")
        request = json.loads(line)
        try:
            job = Job(number, stdin=stdin, **request)
        except BlockingIOError:
            sys.exit("it ran out of processes")
        except (OSError, ValueError) as error:
            name, reason = getattr(error, "filename", None), getattr(error, "strerror", error)
            what = "use the folder" if name == request["cwd"] else "run"
            text = f"Cannot {what} {name or request['argv'][0]}: {reason}\n"
            send(HEAD, number, text.encode(errors="replace")[:1000])
            send(EXIT, number, NUMBER.pack(127 if isinstance(error, FileNotFoundError) else 126))
        else:
            self.jobs[job.process.pid] = job
            self.selector.register(job.pipe, selectors.EVENT_READ, partial(self.forward, job))

    def forward(self, job: Job) -> None:
        if job.read() == b"":
            self.selector.unregister(job.pipe)
            job.pipe.close()

    def reap(self) -> None:
        """Orphans become the children of process 1, so more ends here than our own commands."""
        os.read(self.wakeup, CHUNK)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if job := self.jobs.pop(ended[0], None):
                    job.finish(ended[1])


def harden() -> None:
    # Process 1 gets only the signals that it handles, and Python handles this one by default.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The host's own limit is lower.
        resource.setrlimit(resource.RLIMIT_NPROC, (MAX_PROCESSES, MAX_PROCESSES))
    with suppress(OSError):  # When memory runs out, the sandbox's largest process goes first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(ImportError):
        import ctypes

        # PR_SET_DUMPABLE: commands share our user, and could otherwise trace us.
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)


if __name__ == "__main__":
    harden()
    Supervisor().serve()
