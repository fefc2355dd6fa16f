"""The interface between the agent and a sandbox."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from agent_worker.errors import TreadleError
from agent_worker.lib.stop import Stop

# Paths as commands see them.
WORKSPACE = "/workspace"
HOME = "/home/agent"
STATE = "/var/lib/treadle"
MIRROR_OBJECTS = "/opt/treadle/objects"
CACHE = "/opt/treadle/cache"
LAYER = "/opt/treadle/layer"
"""What a mounted setup has put in WORKSPACE, without the task's changes."""
REFERENCES = "/opt/treadle/repositories"
CERTIFICATES = "/opt/treadle/ca.pem"
GUEST_BIN = "/opt/treadle/bin"
FIRST_IN_PATH = f"{GUEST_BIN}:{HOME}/.venv/bin:{HOME}/.local/bin"


class SandboxError(TreadleError):
    """No sandbox can be started."""


class SandboxLost(SandboxError):
    """A running sandbox died or broke the protocol. The next command gets a new one."""


class SandboxBusy(TreadleError):
    """A running sandbox cannot take this request now. Its processes go on."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    timeout: float
    cwd: str = WORKSPACE
    stdin: bytes = b""
    keep: int = 512 * 1024
    """How many bytes to keep from each end of the output."""
    terminal: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    """Extra variables for this command."""
    exempt: bool = False
    """The disk limit does not end it. For Treadle's own programs, which must save the work of
    an agent that has reached the limit."""
    system: bool = False
    """It finds only the system's programs, and gets none of the environment's variables. For all
    that runs without anyone's approval. The usual PATH is in SANDBOX_PATH."""


@dataclass(frozen=True)
class Rights:
    write: bool = True
    """Whether commands may write to the workspace."""
    hosts: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Finished:
    exit_code: int
    ended: Literal["exited", "timed_out", "stopped", "running"]
    seconds: float
    head: bytes
    skipped: int
    """How many bytes fell between head and tail."""
    tail: bytes
    limits: tuple[str, ...] = ()
    """A sentence on each limit of the sandbox that was reached meanwhile."""
    blocked: tuple[str, ...] = ()
    """A sentence on each host that the proxy refused meanwhile."""

    @property
    def ok(self) -> bool:
        return self.ended == "exited" and self.exit_code == 0


Watch = Callable[[bytes], None]
"""A callback that gets output as it comes, and empty chunks while there is none."""


class Process(Protocol):
    def write(self, data: bytes) -> None:
        """Writes to the process's terminal."""

    def collect(self, seconds: float, stop: Stop | None, watch: Watch | None) -> Finished:
        """Returns the output since the last call, after the process exits or the time is up.

        A stop kills the process.
        """


class Pipe(Protocol):
    """A two-way byte stream, like a socket."""

    def recv(self, size: int) -> bytes: ...

    def sendall(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Sandbox(Protocol):
    """Runs commands in isolation. It is safe to use from several threads."""

    def run(
        self, command: Command, stop: Stop | None = None, watch: Watch | None = None
    ) -> Finished:
        """Runs a command to its end, and kills it at its timeout or on a stop."""

    def start(self, command: Command) -> Process:
        """Starts a command, which may run for as long as the sandbox lives."""

    def serve(self, argv: Sequence[str], env: Mapping[str, str], *, exempt: bool = False) -> Pipe:
        """Starts a program, and returns a pipe to its standard input and output.

        `exempt` is as for a Command.
        """

    def ports(self) -> list[int]:
        """Returns the TCP ports on which programs in the sandbox listen."""

    def dial(self, port: int) -> Pipe:
        """Connects to one of those ports. The pipe ends at once if nothing listens there."""

    def set_rights(self, rights: Rights) -> bool:
        """Sets the rights. Returns True if that restarts the sandbox, ending all processes."""
