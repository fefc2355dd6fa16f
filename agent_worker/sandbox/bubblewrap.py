"""A sandbox made of Linux namespaces: no network, no privileges, and little of the host."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from agent_worker.sandbox.channel import Channel, ChannelBroken
from agent_worker.sandbox.layout import Layout, launch_command, sandbox_owner
from agent_worker.sandbox.protocol import Command, Finished, SandboxError, SandboxLost
from agent_worker.sandbox.remedies import explain_failure
from agent_worker.stop import Stop


class Bubblewrap:
    """Starts with the first command, and again after it was lost. For one thread at a time."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._channel: Channel | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        return self._channel is not None

    def run(
        self,
        command: Command,
        stop: Stop | None = None,
        watch: Callable[[bytes], None] | None = None,
    ) -> Finished:
        channel = self._channel or self._launch()
        try:
            return channel.run(command, stop, watch)
        except ChannelBroken as error:
            raise SandboxLost(f"The sandbox was lost: {self._last_words() or error}.") from None
        except BaseException:
            self.close()  # The command may still be running.
            raise

    def close(self) -> None:
        """End every process inside. The folders stay."""
        self._channel = None
        self._cleanup.close()

    def _launch(self) -> Channel:
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise SandboxError(explain_failure(None))
        for folder in self._layout.writable().values():
            folder.mkdir(parents=True, exist_ok=True)
            if owner := sandbox_owner():
                os.chown(folder, *owner, follow_symlinks=False)
        ours, theirs = socket.socketpair()
        channel = Channel(ours)
        self._cleanup.callback(channel.close)
        self._errors = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            with theirs, launch_command(bwrap, self._layout) as (argv, files):
                # An empty environment, because the launcher's own can be read from inside.
                process = subprocess.Popen(
                    argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._errors,
                    pass_fds=files,
                    env={},
                    cwd="/",
                    start_new_session=True,
                )
            self._cleanup.callback(_end, process, channel)
            channel.wait_until_ready()
        except (ChannelBroken, OSError) as error:
            raise SandboxError(explain_failure(self._last_words() or str(error))) from None
        self._channel = channel
        return channel

    def _last_words(self) -> str:
        """Close, and return the last line that the launcher or the guest wrote."""
        printed = os.pread(self._errors.fileno(), 4096, 0).decode(errors="replace")
        self.close()
        return printed.strip().rpartition("\n")[2]


def _end(process: subprocess.Popen[bytes], channel: Channel) -> None:
    channel.close()  # The guest exits at the end of its input.
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def probe() -> None:
    """Find out whether a sandbox works by launching one. Raises SandboxError with the remedy."""
    with tempfile.TemporaryDirectory() as folder, Bubblewrap(Layout(Path(folder))) as sandbox:
        if not sandbox.run(Command(["bash", "-c", "git --version"], timeout=30)).ok:
            raise SandboxError(
                "The sandbox starts, but has no bash or no git. It sees the programs under /usr, "
                "so install both with the system's package manager."
            )
