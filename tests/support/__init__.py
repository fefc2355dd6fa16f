"""Helpers that the tests share."""

import os
import shutil
import socket
import time
from glob import glob
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Below the ports that Linux hands out by itself, which any new connection could take.
_ports = iter(range(20_000, 32_000))


def eventually(condition, seconds=30):
    """Wait for a true value and return it. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        # A costly look is repeated less often, or it would slow down what it waits for.
        time.sleep(min(max(0.03, 8 * (time.monotonic() - began)), 1))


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
    """Returns a port that stays free while a server starts or restarts on it."""
    for port in _ports:
        # The socket's name tells the other test processes that this one has the port.
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0treadle-tests-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            claim.detach()  # Open until this process ends.
            return port
    raise AssertionError("no port is free")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
