"""A sandbox made of Linux namespaces: no privileges, and little of the host."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO

from agent_worker.lib.stop import Stop
from agent_worker.lib.text import end_of
from agent_worker.sandbox import layers as layering
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.cgroups import Cgroup
from agent_worker.sandbox.channel import Channel
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.guest.watchdog import KILLED
from agent_worker.sandbox.guest_sandbox import GuestSandbox
from agent_worker.sandbox.layout import Layout, known_options, launch_command, sandbox_owner
from agent_worker.sandbox.limits import SAMPLED_DISK, SAMPLED_MEMORY, Limits
from agent_worker.sandbox.protocol import (
    CACHE,
    HOME,
    STATE,
    WORKSPACE,
    Command,
    SandboxError,
    SandboxLost,
)
from agent_worker.sandbox.remedies import explain_failure

COPY_SECONDS = 600
_PINNED_CPU = "CPU has no quota. Commands are pinned to that many cores, which one could undo."
_GET_A_CGROUP = (
    "For a strict cap, give Treadle a cgroup of its own: set Delegate=yes in its systemd unit, or "
    "start it with `systemd-run --user --scope -p Delegate=yes`."
)
# A sandbox dies with the thread that launched it, and this one lasts as long as the process.
_launcher = ThreadPoolExecutor(1, "launcher")


class Bubblewrap(GuestSandbox):
    def __init__(
        self, layout: Layout, egress: Egress | None = None, limits: Limits | None = None
    ) -> None:
        super().__init__(egress or Egress(), limits or Limits())
        self._layout = layout

    def launch_early(self) -> None:
        has_lock = threading.Event()

        def launch() -> None:
            # The first command tries again, and reports what is wrong.
            with self._lock, suppress(SandboxError, OSError):
                has_lock.set()
                self._open()

        threading.Thread(target=launch, daemon=True).start()
        has_lock.wait()

    def keep_as(self, snapshot: str, *, layers: bool = False) -> None:
        self.close()
        kept = self._layout.folder.with_name(snapshot)
        if layers:  # First, since the snapshot counts as complete once it has its name.
            layering.take_from(self._layout.folder, kept)
        with suppress(OSError):  # Another worker has kept the same setup.
            (self._layout.folder / "cache").rename(kept)

    def _launch(self) -> Channel:
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise SandboxError(explain_failure(None))
        self._make_folders()
        cgroup = Cgroup.create(self._limits)
        self._cleanup.callback(cgroup.remove)
        launching = launch_command(bwrap, self._layout, self._write, self._limits, cgroup)
        ours, theirs = socket.socketpair()
        theirs.setblocking(True)  # Celery sets a default timeout while it shuts down.
        self._cleanup.callback(ours.close)
        with tempfile.TemporaryFile() as errors:
            try:
                with theirs, launching as (argv, files):
                    process = _launcher.submit(_start, argv, theirs, errors, files).result()
                self._cleanup.callback(_end, process)
                variables, writable = self._layout.environment(), list(self._layout.writable())
                killed = partial(_was_killed, process)
                return self._connect(ours, variables, writable, killed, confine=True)
            except (SandboxLost, OSError) as error:
                self.close()
                printed = os.pread(errors.fileno(), 4096, 0).decode(errors="replace").strip()
                cause = printed.rpartition("\n")[2] or str(error)
                raise SandboxError(explain_failure(cause)) from None

    def _make_folders(self) -> None:
        workspace, snapshot = self._layout.folder, self._layout.cache
        if snapshot and not workspace.exists() and layering.of_snapshot(snapshot).exists():
            layering.build_on(layering.of_snapshot(snapshot), workspace)
        folders = list(self._layout.writable().values())
        if layering.under(workspace):
            folders += [layering.scratch(workspace, part) for part in layering.PARTS.values()]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        if owner := sandbox_owner():
            workspace.chmod(0o755)  # Whatever the umask, since the owner reaches its own from here.
            for folder in folders:
                os.chown(folder, *owner, follow_symlinks=False)


class BubblewrapBackend:
    """Each workspace and each snapshot is a folder."""

    stores_in_home = True

    def __init__(
        self, root: Path, hidden: Sequence[Path] = (), limits: Limits | None = None
    ) -> None:
        self._root = root
        self._hidden = hidden
        self._limits = limits

    def sandbox(self, spec: Spec, egress: Egress) -> Bubblewrap:
        layout = Layout(
            self._root / spec.workspace,
            spec.objects,
            spec.toolchains,
            self._hidden,
            spec.variables,
            spec.certificates,
            cache=self._root / spec.snapshot if spec.snapshot else None,
            fills_cache=spec.setting_up and not spec.snapshot,
            references=spec.references,
        )
        return Bubblewrap(layout, egress, self._limits)

    def prepare(self, image: str, stop: Stop) -> str:
        return "bubblewrap"

    def check(self) -> str:
        probe()
        return "bubblewrap"

    def weak_limits(self) -> list[str]:
        trial = Cgroup.create(self._limits or Limits())
        trial.remove()
        without = {"memory": f"{SAMPLED_MEMORY} {_GET_A_CGROUP}", "cpu": _PINNED_CPU}
        weak = [text for controller, text in without.items() if controller not in trial.folders]
        return [*weak, SAMPLED_DISK]

    def can_mount_layers(self) -> bool:
        return _knows_overlays() and _overlays_work(self._root)

    def is_built_on(self, snapshot: str) -> bool:
        layers = layering.of_snapshot(self._root / snapshot)
        return any(layering.under(folder) == layers for folder in self._root.iterdir())

    def has(self, name: str) -> bool:
        """Counts nothing whose layers are gone, or cannot be mounted any more."""
        folder = self._root / name
        if lower := layering.under(folder):
            return lower.exists() and _knows_overlays()
        return folder.exists() and (not layering.of_snapshot(folder).exists() or _knows_overlays())

    def names(self) -> list[str]:
        return list({folder.name.removesuffix(layering.SUFFIX) for folder in self._root.iterdir()})

    def size(self, name: str) -> int:
        return sum(map(_size, self._folders(name)))

    def copy(self, old: str, new: str) -> None:
        """Copies inside a sandbox, since on the host a new symbolic link could lead anywhere."""
        # Mounted as a snapshot, the old folder appears read-only at CACHE.
        parts = {"work": WORKSPACE, "home": HOME, "state": STATE}
        script = "\n".join(f"cp -a {CACHE}/{part}/. {path}" for part, path in parts.items())
        with closing(self.sandbox(Spec(new, snapshot=old), Egress())) as sandbox:
            finished = sandbox.run(Command(["sh", "-ec", script], COPY_SECONDS, exempt=True))
        if not finished.ok:
            raise SandboxError(end_of(finished.head))
        # Only now, so that the marks of deleted files were copied as plain files and attributes.
        if lower := layering.under(self._root / old):
            layering.build_on(lower, self._root / new)

    def remove_unused_sandboxes(self, is_unused: Callable[[str], bool]) -> None:
        """Does nothing, since these sandboxes die with their worker."""

    def remove(self, name: str) -> None:
        for folder in self._folders(name):
            _remove(folder)

    def _folders(self, name: str) -> list[Path]:
        both = (self._root / name, layering.of_snapshot(self._root / name))
        return [folder for folder in both if folder.exists()]


def _size(folder: Path) -> int:
    counted = subprocess.run(["du", "-sk", folder], capture_output=True, check=False)
    return int((counted.stdout.split() or [b"0"])[0]) * 1024


def _remove(folder: Path) -> None:
    # Neither program follows a link, and both cope with any depth and any mode.
    for program in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        subprocess.run([*program, folder], capture_output=True, check=False)


def _knows_overlays() -> bool:
    bwrap = shutil.which("bwrap")
    return bwrap is not None and "--overlay" in known_options(bwrap)


@cache
def _overlays_work(root: Path) -> bool:
    """Tries one, since it takes Linux 5.11 and a file system that can record deletions."""
    trial = Path(tempfile.mkdtemp(prefix="trial-", dir=root))
    backend, script = BubblewrapBackend(trial), "rm -r old && mkdir old && [ ! -e old/file ]"
    try:
        with backend.sandbox(Spec("setup", setting_up=True), Egress()) as setup:
            setup.run(Command(["sh", "-c", "mkdir old && touch old/file"], 30))
            setup.keep_as("kept", layers=True)
        with backend.sandbox(Spec("task", snapshot="kept"), Egress()) as task:
            return task.run(Command(["sh", "-c", script], 30)).ok
    except SandboxError:
        return False
    finally:
        _remove(trial)


def _start(
    argv: list[str], connection: socket.socket, errors: IO[bytes], files: list[int]
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        argv,
        stdin=connection.fileno(),
        stdout=connection.fileno(),
        stderr=errors,
        pass_fds=files,
        env={},  # The launcher's own could be read from inside.
        cwd="/",
        start_new_session=True,
    )


def _was_killed(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        return process.wait(2) in (KILLED, -signal.SIGKILL)
    return False


def _end(process: subprocess.Popen[bytes]) -> None:
    """Waits for the guest, which exits once its channel is closed, and kills it if it does not."""
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def probe() -> None:
    """Launches a sandbox to test that one works. Raises SandboxError with the remedy."""
    with tempfile.TemporaryDirectory() as folder, Bubblewrap(Layout(Path(folder))) as sandbox:
        if not sandbox.run(Command(["bash", "-c", "git --version"], timeout=30)).ok:
            raise SandboxError(
                "The sandbox starts, but has no bash or no git. It sees the programs under /usr, "
                "so install both with the system's package manager."
            )
