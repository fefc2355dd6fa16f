"""The code that all back ends share: it talks to the guest at the other end of a socket."""

import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Self

from agent_worker.lib.stop import Stop
from agent_worker.sandbox import guest
from agent_worker.sandbox.bytecode import LOADER, loader_input
from agent_worker.sandbox.channel import Channel
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.guest import memfd
from agent_worker.sandbox.guest.variables import FETCH_PROXY
from agent_worker.sandbox.limits import MB, Limits
from agent_worker.sandbox.protocol import (
    GUEST_BIN,
    HOME,
    WORKSPACE,
    Command,
    Finished,
    Pipe,
    Process,
    Rights,
    SandboxLost,
    Watch,
)

AGENT_ID = 1000
PASSWD = f"agent:x:{AGENT_ID}:{AGENT_ID}::{HOME}:/bin/bash\n"
GROUP = f"agent:x:{AGENT_ID}:\n"
GITCONFIG = "[user]\nname = Treadle\nemail = treadle@localhost\n"
# Debian's launcher reads this. Chromium's own sandbox cannot start inside ours, and each service
# that it calls by itself would be shown as a blocked host.
CHROMIUM_FLAGS = """CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox --disable-dev-shm-usage
--disable-component-update --component-updater=url-source=about:blank
--disable-features=NetworkTimeServiceQuerying,OptimizationHints"
"""
# The guest and the variables arrive as input. As arguments or as a container's
# settings, secrets could be read on the host, and would be kept with a snapshot.
GUEST_ARGUMENTS = ["-IS", "-c", LOADER]
_VARIABLES = {
    "HOME": HOME,
    "USER": "agent",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # Or caches would be in the diff where nothing ignores them.
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",  # Or `npm run` would be shown as a blocked host.
}


@cache
def guest_source(name: str, suffix: str = "py") -> str:
    return (files(guest) / f"{name}.{suffix}").read_text("utf-8")


def _program(python: str, *names: str) -> str:
    """Returns a script that runs the last of these modules, which may import the others.

    The sandbox has no package to find them in.
    """
    *imported, main = names
    lines = [f"#!{python} -IS", "import sys"]
    for name in imported:
        lines += [
            f"module = sys.modules['{guest.__name__}.{name}'] = type(sys)({name!r})",
            f"exec({guest_source(name)!r}, vars(module))",
        ]
    return "\n".join([*lines, f"exec({guest_source(main)!r})", ""])


def guest_programs(python: str) -> dict[str, str]:
    patcher = _program(python, "chunks", "apply_patch")
    editor = _program(python, "chunks", "apply_patch", "edit_file")
    programs = {"apply_patch": patcher, "applypatch": patcher, "edit_file": editor}
    commands = {f"{GUEST_BIN}/{name}": text for name, text in programs.items()}
    return commands | {FETCH_PROXY: guest_source("fetch_proxy", "cjs")}


class _ProxiedProcess:
    """A process whose results name the hosts that the proxy refused since the last one."""

    def __init__(self, process: Process, egress: Egress, began: float) -> None:
        self._process, self._egress, self._since = process, egress, began

    def write(self, data: bytes) -> None:
        self._process.write(data)

    def collect(self, seconds: float, stop: Stop | None, watch: Watch | None) -> Finished:
        finished = self._process.collect(seconds, stop, watch)
        since, self._since = self._since, time.monotonic()
        return replace(finished, blocked=self._egress.blocked_since(since))


class GuestSandbox:
    """A sandbox that starts with its first command, and restarts after it is lost.

    A back end implements `_launch`.
    """

    def __init__(self, egress: Egress, limits: Limits) -> None:
        self._egress = egress
        self._limits = limits
        self._write = True
        self._is_retired = False
        self._channel: Channel | None = None
        self._cleanup = ExitStack()
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def run_id(self) -> object:
        channel = self._channel
        return None if channel is None or channel.broken else channel

    def run(
        self, command: Command, stop: Stop | None = None, watch: Watch | None = None
    ) -> Finished:
        began = time.monotonic()
        finished = self._open().start(command).run(stop, watch)
        return replace(finished, blocked=self._egress.blocked_since(began))

    def start(self, command: Command) -> Process:
        began = time.monotonic()
        return _ProxiedProcess(self._open().start(command), self._egress, began)

    def serve(self, argv: Sequence[str], env: Mapping[str, str], *, exempt: bool = False) -> Pipe:
        return self._open().serve(argv, env, exempt=exempt)

    def ports(self) -> list[int]:
        channel = self._channel  # Nothing listens in a sandbox that would first have to start.
        return channel.ports() if channel and not channel.broken else []

    def dial(self, port: int) -> Pipe:
        channel = self._channel
        if channel is None or channel.broken:
            raise SandboxLost("The sandbox's programs have ended.")
        return channel.dial(port)

    def set_rights(self, rights: Rights) -> bool:
        self._egress.allow(rights.hosts)
        relaunch = rights.write != self._write
        if relaunch:
            with self._lock:  # Or another thread could start it again with the old rights.
                self.close()
                self._write = rights.write
        return relaunch

    def launch_early(self) -> None:
        pass

    def close(self) -> None:
        """Ends every process inside. The files stay."""
        with self._lock:
            self._channel = None
            self._cleanup.close()

    def forget_reported_hosts(self) -> None:
        self._egress.forget_seen()

    def retire(self) -> None:
        self._is_retired = True
        self.close()

    def _open(self) -> Channel:
        with self._lock:
            if self._is_retired:
                raise SandboxLost("The sandbox has ended.")
            if self._channel is None or self._channel.broken:
                self.close()
                self._channel = self._launch()
            return self._channel

    def _launch(self) -> Channel:
        raise NotImplementedError

    def _connect(
        self,
        connection: socket.socket,
        variables: Mapping[str, str],
        writable: Sequence[str],
        was_killed: Callable[[], bool],
        *,
        confine: bool,
    ) -> Channel:
        """Sends the guest's code to a Python started with GUEST_ARGUMENTS, and opens the channel.

        With `confine`, the guest limits its own processes and CPUs.
        """
        limits = self._limits
        watched = (limits.memory_bytes, limits.processes, limits.disk_mb * MB, list(writable))
        given = (_VARIABLES, dict(variables), [WORKSPACE, HOME])
        steps = [
            f"given = sys.modules['variables'].Variables(*{given!a})",
            f"watcher = sys.modules['watchdog'].Watchdog(*{watched!a})",
            *([f"watcher.confine({limits.cpus})"] if confine else []),
            "watcher.start()",
            "gc.enable()",
            "module.main(watcher, given)",
        ]
        sources = {memfd.__name__: guest_source("memfd")}
        sources |= {name: guest_source(name) for name in ("variables", "watchdog", "supervisor")}
        with suppress(OSError):  # It has ended, which the channel finds out.
            connection.sendall(loader_input(sources, "; ".join(steps)))
        channel = Channel(connection, self._egress.answer, limits, was_killed).open()
        self._cleanup.callback(channel.close)
        channel.wait_until_ready()
        return channel
