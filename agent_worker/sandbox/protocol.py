"""What the rest of the agent knows about a sandbox."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from agent_worker.errors import TreadleError
from agent_worker.stop import Stop

# Paths as commands see them.
WORKSPACE = "/workspace"
HOME = "/home/agent"
STATE = "/var/lib/treadle"
MIRROR_OBJECTS = "/opt/treadle/objects"
GUEST_BIN = "/opt/treadle/bin"


class SandboxError(TreadleError):
    """No sandbox can be started."""


class SandboxLost(SandboxError):
    """A running sandbox died or broke the protocol. The next command gets a new one."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    timeout: float
    cwd: str = WORKSPACE
    stdin: bytes = b""
    keep: int = 512 * 1024
    """How many bytes to keep from each end of the output."""


@dataclass(frozen=True)
class Finished:
    exit_code: int
    ended: Literal["exited", "timed_out", "stopped"]
    seconds: float
    head: bytes
    skipped: int
    """How many bytes fell between head and tail."""
    tail: bytes

    @property
    def ok(self) -> bool:
        return self.ended == "exited" and self.exit_code == 0


class Sandbox(Protocol):
    def run(
        self,
        command: Command,
        stop: Stop | None = None,
        watch: Callable[[bytes], None] | None = None,
    ) -> Finished:
        """`watch` gets the output as it comes, and empty chunks while there is none."""
