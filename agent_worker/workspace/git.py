"""Runs git on the host, only ever in repositories that no agent can write."""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO

from git import Git

from agent_worker.errors import DiskFull, TreadleError
from agent_worker.lib.stop import POLL_SECONDS, Stop
from agent_worker.lib.text import end_of
from agent_worker.workspace.guest.repo import NO_SPACE

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_READ_BYTES = 256 * 1024

# The host user's own settings would change diffs, and lend that user's credentials to anyone.
_ISOLATED = {
    "HOME": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS": "",
    "LC_ALL": "C",
}


class GitError(TreadleError):
    pass


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes | IO[bytes] | Iterable[bytes] = b"",
    env: Mapping[str, str] | None = None,
    stop: Stop | None = None,
    timeout: float = 3600,
    limit: int | None = None,
    ok_code: int = 0,
    into: IO[bytes] | None = None,
) -> bytes:
    """Runs git and returns its output.

    Raises GitError if git fails, times out or prints more than `limit` bytes. `ok_code` is another
    exit code that counts as success. With `into`, the output goes to that file.

    GitPython only starts the process. We read its pipes ourselves, so that a stop or a limit can
    end git at once, together with its helpers.
    """
    env = {**_ISOLATED, **(env or {})}
    inherited = (n for n in os.environ if n.startswith("GIT_") and not n.startswith("GIT_SSL_"))
    unset = [f"-u{name}" for name in inherited if name not in env]
    command = [*(["env", *unset] if unset else []), "git", *arguments]
    with tempfile.TemporaryFile() as source:
        source.writelines(_pieces(stdin))
        source.seek(0)
        handle = Git(folder).execute(
            command, istream=source, as_process=True, env=env, start_new_session=True
        )
    process = handle.proc
    assert process is not None
    output = BytesIO()
    try:
        errors = _wait(process, into or output, stop, timeout, limit)
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):  # The group, for ssh and the HTTP helper.
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()
    if process.returncode not in (0, ok_code):
        # ssh passes on what its server prints, which can be about that server's disk.
        if NO_SPACE.search(errors[-2000:]) and b"Could not read from remote" not in errors:
            raise DiskFull("the repository")
        raise GitError(end_of(errors, 1000))
    return output.getvalue()


def _pieces(data: bytes | IO[bytes] | Iterable[bytes]) -> Iterable[bytes]:
    if isinstance(data, bytes):
        return [data]
    read = getattr(data, "read", None)  # A file's own pieces are lines, which can be huge.
    return iter(partial(read, _READ_BYTES), b"") if read else data


def _wait(
    process: subprocess.Popen[bytes],
    output: IO[bytes],
    stop: Stop | None,
    timeout: float,
    limit: int | None,
) -> bytes:
    """Copies the process's output until it ends, and returns its errors."""
    assert process.stdout
    assert process.stderr
    began, errors = time.monotonic(), BytesIO()
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map():
            if (seconds := time.monotonic() - began) > timeout:
                raise GitError(f"timed out after {timeout:g} s")
            if stop and seconds > POLL_SECONDS:  # A quick command is left to finish.
                stop.check()
            for key, _ in pipes.select(POLL_SECONDS):
                if not key.data.write(os.read(key.fd, _READ_BYTES)):
                    pipes.unregister(key.fd)
            if limit is not None and output.tell() > limit:
                raise GitError(f"the result is larger than {limit // 1024**2} MB")
    process.wait()
    return errors.getvalue()
