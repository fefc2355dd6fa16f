"""Starts the browser's server, or passes it one request."""

import io
import os
import socket
import subprocess
import sys
import tempfile
import zipfile

ADDRESS = "/tmp/.treadle-browser.sock"
NOT_RUNNING = 3


def start(node: str, *arguments: str) -> None:
    """Unpacks the server from the standard input, and waits until it listens or has failed."""
    folder = tempfile.mkdtemp(prefix=".treadle-browser-", dir="/tmp")
    zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read())).extractall(folder)
    server = subprocess.Popen(
        [node, f"{folder}/server.cjs", ADDRESS, *arguments],
        cwd=folder,
        env={**os.environ, "HOME": folder, "TMPDIR": folder},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    for line in server.stdout or ():
        if line == b"ready\n":
            return
        sys.stdout.buffer.write(line)
    sys.exit(1)


def ask() -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(ADDRESS):
            sys.exit(NOT_RUNNING)
        connection.sendall(sys.stdin.buffer.read() + b"\n")
        while data := connection.recv(1 << 16):
            sys.stdout.buffer.write(data)


if __name__ == "__main__":
    if sys.argv[1:]:
        start(*sys.argv[1:])
    else:
        ask()
