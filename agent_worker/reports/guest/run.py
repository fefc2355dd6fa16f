"""Writes down one run of a test runner, as lines of JSON. `run.cjs` is its twin for Node."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from json import JSONEncoder

# By name, so that a test which mocks `os` does not see these calls.
from os import close, write
from os import open as open_file

LONGEST_MESSAGE = 8000


class Run:
    def __init__(self, folder: str) -> None:
        self.keep_going = os.path.exists(f"{folder}/keep-going")
        self._path = f"{folder}/runs/{time.monotonic_ns():020}-{os.getpid()}"
        self._marker = f"{folder}/active/{os.getpid()}"
        self._encode = JSONEncoder().encode
        for path in (self._marker, self._path):
            close(open_file(path, os.O_WRONLY | os.O_CREAT, 0o644))

    @classmethod
    def begin(cls, folder: str) -> Run | None:
        """Returns None for a runner that a test has started, whose tests are not the project's."""
        try:
            pid = os.getpid()
            while pid > 1:
                if os.path.exists(f"{folder}/active/{pid}"):
                    return None
                with open(f"/proc/{pid}/stat", "rb") as stat:
                    pid = int(stat.read().rpartition(b")")[2].split()[1])
            return cls(folder)
        except OSError:
            return None

    def case(self, name: str, file: str, status: str, message: str = "", **more: object) -> None:
        self._write(id=name, file=file, status=status, message=message[:LONGEST_MESSAGE], **more)

    def load_error(self, name: str, prefix: str, file: str, message: str) -> None:
        self._write(name=name, prefix=prefix, file=file, message=message[:LONGEST_MESSAGE])

    def end(self, how: str) -> None:
        """Takes "whole", "early", or "idle" if it was not meant to run tests."""
        self._write(end=how)
        with suppress(OSError):
            os.unlink(self._marker)

    def _write(self, **record: object) -> None:
        # Opened each time, since a test may close every descriptor.
        with suppress(OSError):
            descriptor = open_file(self._path, os.O_WRONLY | os.O_APPEND)
            try:
                write(descriptor, f"{self._encode(record)}\n".encode())
            finally:
                close(descriptor)
