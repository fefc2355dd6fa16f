"""Helpers that the tests share."""

import os
import shutil
import socket
import time
from glob import glob
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def eventually(condition, seconds=30):
    """Wait for a true value and return it. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        # A costly look is repeated less often, or it would slow down what it waits for.
        time.sleep(min(max(0.02, 4 * (time.monotonic() - began)), 1))


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def program(*names):
    for name in names:
        if found := shutil.which(name) or max(glob(name), default=None):  # noqa: PTH207
            return found
    return missing(names[0])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
