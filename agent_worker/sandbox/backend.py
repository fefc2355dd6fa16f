"""The interface of a back end, which starts sandboxes and keeps their files between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from agent_worker.lib.stop import Stop
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.sandbox.toolchains import Toolchain


@dataclass(frozen=True)
class Spec:
    workspace: str
    """Names the files of WORKSPACE, HOME and STATE, which last until they are removed."""
    objects: Path | None = None
    """The mirror's git objects, which commands find at MIRROR_OBJECTS."""
    image: str = ""
    toolchains: Sequence[Toolchain] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    certificates: str = ""
    """The authorities to trust, as PEM. Commands find them at CERTIFICATES."""
    snapshot: str = ""
    """A kept setup to start from: its system packages, and its files in CACHE, read-only. If it
    has layers, a new workspace is built on them, and stays so whatever a later sandbox names."""
    setting_up: bool = False
    """System packages can be installed where the back end allows that. Without a snapshot,
    CACHE is writable."""
    references: Mapping[str, Path] = field(default_factory=dict)
    """Read-only folders without symbolic links, by their path under REFERENCES."""


class OwnedSandbox(Sandbox, Protocol):
    """A sandbox as its creator sees it. Tools get only the narrower `Sandbox`."""

    @property
    def run_id(self) -> object:
        """Returns a value that changes with each restart, or None while nothing runs."""

    def launch_early(self) -> None:
        """Starts in the background, if the back end can before the mirror is up to date."""

    def close(self) -> None:
        """Ends every process inside. The workspace stays, and the next command restarts it."""

    def forget_reported_hosts(self) -> None:
        """Has the proxy report each host at its next use, as if for the first time."""

    def retire(self) -> None:
        """Closes it for good. Any further command raises SandboxLost."""

    def keep_as(self, snapshot: str, *, layers: bool = False) -> None:
        """Closes a setup's sandbox, and keeps CACHE and the system's changes under this name.

        With `layers`, which needs `Backend.can_mount_layers`, it keeps WORKSPACE and HOME too.
        """


class Backend(Protocol):
    """Starts sandboxes, and stores workspaces and snapshots.

    The two share one namespace, of names made of lower-case letters, digits and `-`.
    """

    stores_in_home: bool
    """True if its files are in Treadle's home folder, so that no other install can own any."""

    def sandbox(self, spec: Spec, egress: Egress) -> OwnedSandbox:
        """Returns a sandbox, which starts with its first command."""

    def prepare(self, image: str, stop: Stop) -> str:
        """Makes the image ready. Returns a text that changes whenever the image does."""

    def check(self) -> str:
        """Says what runs the sandboxes. Raises SandboxError, with the remedy, if nothing can."""

    def weak_limits(self) -> list[str]:
        """Returns a sentence on each limit that this host does not strictly enforce."""

    def can_mount_layers(self) -> bool:
        """Says whether workspaces can share a setup's files, each with changes of its own."""

    def is_built_on(self, snapshot: str) -> bool:
        """Says whether any workspace would lose files if the snapshot were removed."""

    def has(self, name: str) -> bool:
        """Says whether this host has the workspace or snapshot."""

    def names(self) -> list[str]:
        """Lists the workspaces and snapshots on this host."""

    def size(self, name: str) -> int:
        """Returns the size of a workspace or snapshot in bytes."""

    def copy(self, old: str, new: str) -> None:
        """Copies a workspace, in which a lost worker's sandbox may still be writing."""

    def remove(self, name: str) -> None:
        """Removes a workspace or snapshot, if it exists."""

    def remove_unused_sandboxes(self, is_unused: Callable[[str], bool]) -> None:
        """Removes the sandboxes that dead workers left on unused workspaces. Files stay."""
