"""Runs git on the host, only ever in repositories that no agent can write."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from git import Git

from agent_worker.errors import TreadleError
from agent_worker.stop import POLL_SECONDS, Stop

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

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
    stdin: bytes | IO[bytes] = b"",
    env: Mapping[str, str] | None = None,
    stop: Stop | None = None,
    timeout: float = 3600,
    limit: int | None = None,
    fine: int = 0,
) -> bytes:
    """Git's output. Raises GitError if it fails, runs out of time or prints past `limit` bytes.

    `fine` is one more exit code that is no failure.
    """
    env = {**_ISOLATED, **(env or {})}
    inherited = (n for n in os.environ if n.startswith("GIT_") and not n.startswith("GIT_SSL_"))
    unset = [f"-u{name}" for name in inherited if name not in env]
    command = [*(["env", *unset] if unset else []), "git", *arguments]
    with tempfile.TemporaryFile() as source:
        shutil.copyfileobj(BytesIO(stdin) if isinstance(stdin, bytes) else stdin, source)
        source.seek(0)
        handle = Git(folder).execute(
            command, istream=source, as_process=True, env=env, start_new_session=True
        )
    process = handle.proc
    assert process is not None
    try:
        output, errors = _wait(process, stop, timeout, limit)
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):  # The group, for ssh and the HTTP helper.
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()
    if process.returncode not in (0, fine):
        raise GitError(errors.decode(errors="replace").strip()[-1000:])
    return output


def _wait(
    process: subprocess.Popen[bytes], stop: Stop | None, timeout: float, limit: int | None
) -> tuple[bytes, bytes]:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            output, errors = process.communicate(timeout=POLL_SECONDS)
        except subprocess.TimeoutExpired as unfinished:
            output, errors = unfinished.output or b"", None
        if limit is not None and len(output) > limit:
            raise GitError(f"the result is larger than {limit // 1024**2} MB")
        if errors is not None:
            return output, errors
        if stop:
            stop.check()
    raise GitError(f"timed out after {timeout:g} s")
