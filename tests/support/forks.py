"""Starts Treadle's programs from a fork server, which spares each of them most of its imports."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from itertools import cycle
from pathlib import Path

BIN = Path(sys.executable).parent
_SERVER = Path(__file__).with_name("fork_server.py")
_SCRIPTS = {BIN / "treadle", BIN / "celery", Path(__file__).parents[2] / "manage.py", "-c"}
# Nothing that the server imports reads these. Python or a library could read any other at once.
_READ_LATE = (
    *("TREADLE_", "OPENAI_", "AWS_", "SLACK_", "PYTEST_"),
    *("DATABASE_URL", "REDIS_URL", "DOCKER_HOST", "CELERY_SKIP_CHECKS", "TMPDIR", "VISUAL"),
)


class Forks(ExitStack):
    def __init__(self, env):
        super().__init__()
        self._env = _read_early(env)
        # Two in turn, so that a process and the next one hash strings differently, as new ones do.
        self._servers = map(cache(self._start_server), cycle(range(2)))

    def can_start(self, argv, env):
        return _as_script(argv)[0] in _SCRIPTS and _read_early(env) == self._env

    def start(self, argv, *, env, cwd, stdout, stderr, stdin=None):
        """Stands in for `subprocess.Popen`."""
        request = {"argv": [*map(os.fspath, _as_script(argv))], "cwd": str(cwd), "env": env}
        ours, theirs = _socket_pair()
        with theirs, Path(os.devnull).open() as nothing:
            files = [each.fileno() for each in (theirs, stdin or nothing, stdout, stderr)]
            socket.send_fds(next(self._servers), [json.dumps(request).encode()], files)
        return Forked(argv, ours)

    def run(self, argv, *, env, cwd, text, timeout):
        """Stands in for `subprocess.run`, with `text` as the input and the output captured."""
        (stdin, feed), (out, stdout), (err, stderr) = _pipe(), _pipe(), _pipe()
        with stdin, stdout, stderr:
            process = self.start(argv, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
        with out, err, ThreadPoolExecutor(3) as pool:
            pool.submit(_feed, feed, text)
            printed = [pool.submit(each.read) for each in (out, err)]
            try:
                code = process.wait(timeout)
                texts = [each.result(timeout) for each in printed]
            finally:
                process.kill()
        return subprocess.CompletedProcess(argv, code, *texts)

    def _start_server(self, _):
        ours, theirs = _socket_pair()
        # Pipes, since Python would remember that it can seek in a file, and try that on a pipe.
        options = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with theirs:
            server = subprocess.Popen([sys.executable, "-P", _SERVER], env=self._env, **options)
        self.enter_context(server)
        self.enter_context(ours)  # It ends when this is closed.
        assert ours.recv(16), server.stdout.read().decode()
        return ours


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, args, report):
        self.args, self.returncode = args, None
        self.pid = int(report.recv(16))
        self._waiter = threading.Thread(target=self._await_end, args=[report], daemon=True)
        self._waiter.start()

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._waiter.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _await_end(self, report):
        with report:
            self.returncode = int(report.recv(16))


def _as_script(argv):
    return argv[1:] if argv[0] == BIN / "python" else argv


def _read_early(env):
    return {name: value for name, value in env.items() if not name.startswith(_READ_LATE)}


def _socket_pair():
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _pipe():
    reading, writing = os.pipe()
    return os.fdopen(reading), os.fdopen(writing, "w")


def _feed(pipe, text):
    with suppress(BrokenPipeError), pipe:
        pipe.write(text)
