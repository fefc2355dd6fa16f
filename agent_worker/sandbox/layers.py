"""Shares a large setup's files between bubblewrap workspaces, as the lower layers of overlays.

The layers of the snapshot NAME are the setup's own `work` and `home`, moved to NAME.layers. A
workspace that is built on them has a link to that folder, and its own `work` and `home` hold only
its changes. The host makes these folders and the link, and no sandbox can replace them.
"""

from pathlib import Path

from agent_worker.sandbox.protocol import HOME, WORKSPACE

SUFFIX = ".layers"
PARTS = {WORKSPACE: "work", HOME: "home"}
_LINK = "layers"


def of_snapshot(snapshot: Path) -> Path:
    return snapshot.with_name(snapshot.name + SUFFIX)


def under(workspace: Path) -> Path | None:
    """Returns the layers that a workspace is built on, whether or not they still exist."""
    try:
        return workspace.with_name((workspace / _LINK).readlink().name)
    except OSError:
        return None


def build_on(layers: Path, workspace: Path) -> None:
    workspace.mkdir(parents=True, exist_ok=True)
    (workspace / _LINK).symlink_to(Path("..", layers.name))


def take_from(workspace: Path, snapshot: Path) -> None:
    """Makes the files of a setup's closed sandbox the snapshot's layers."""
    (layers := of_snapshot(snapshot)).mkdir()
    for part in PARTS.values():
        # Moving a folder takes the right to write to it, which the setup could have removed.
        (workspace / part).chmod(0o755)
        (workspace / part).rename(layers / part)


def scratch(workspace: Path, part: str) -> Path:
    """Returns the folder in which the kernel prepares an overlay's changes."""
    return workspace / f"{part}-scratch"
