"""A cgroup for each bubblewrap sandbox, below this process's own, where the host allows one."""

import atexit
import os
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import psutil

from agent_worker.sandbox.limits import CPU_PERIOD, USUAL_CPU_WEIGHT, Limits

ROOT = Path("/sys/fs/cgroup")
CONTROLLERS = ("memory", "pids", "cpu")
_EMPTYING_SECONDS = 2
_finding = threading.Lock()


class Cgroup:
    """A sandbox's cgroup: one folder under cgroup v2, or one for each controller under v1."""

    def __init__(self, folders: dict[str, Path], made: set[Path]) -> None:
        self.folders = folders
        """The folder of each controller whose limit was set."""
        self._made = made

    @classmethod
    def create(cls, limits: Limits) -> Self:
        """Creates the cgroup and sets its limits, skipping controllers that are unavailable."""
        folders, made = {}, set()
        name = f"treadle-{os.getpid()}-{secrets.token_hex(4)}"
        for controller, parent in parents().items():
            with suppress(OSError):
                _remove_abandoned(parent)
                (folder := parent / name).mkdir(exist_ok=True)
                made.add(folder)
                _set_limit(folder, controller, limits)
                folders[controller] = folder
        return cls(folders, made)

    def entrances(self) -> list[Path]:
        """Lists the files to which a process with one thread writes 0 to move in."""
        # Moving a thread spares the wait of some milliseconds for a lock on all processes.
        folders = set(self.folders.values())
        return [each / ("cgroup.procs" if _is_v2(each) else "tasks") for each in folders]

    def memory_events(self) -> Path | None:
        """Names the file that counts the processes killed for lack of memory."""
        if folder := self.folders.get("memory"):
            return folder / ("memory.events" if _is_v2(folder) else "memory.oom_control")
        return None

    def remove(self) -> None:
        """Removes the cgroup, waiting briefly for killed processes to leave it."""
        deadline = time.monotonic() + _EMPTYING_SECONDS
        for folder in self._made:
            while not _try_removing(folder) and time.monotonic() < deadline:
                time.sleep(0.01)


def parents() -> dict[str, Path]:
    """Finds, for each controller, the cgroup in which those of sandboxes can be made."""
    with _finding:
        return _parents()


def memory_under_limits() -> Iterator[tuple[int, int]]:
    """Yields the limit and the free bytes of each cgroup that holds this process."""
    own = _own().get("memory")
    for folder in [own, *own.parents] if own else []:
        if _is_v2(folder):
            files, cache_key = ("memory.max", "memory.current"), "{}_file"
        else:
            files, cache_key = ("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_{}_file"
        with suppress(OSError, ValueError):  # It has no limit.
            limit, used = (int((folder / name).read_text()) for name in files)
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            cached = sum(int(counts[cache_key.format(each)]) for each in ("active", "inactive"))
            yield limit, limit - used + cached


def _own() -> dict[str, Path]:
    """Finds this process's cgroup for each controller. One that v1 has is missing from v2."""
    found: dict[str, Path] = {}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, names, path = line.split(":", 2)
            if not names and _is_v2(ROOT):
                found |= dict.fromkeys(CONTROLLERS, ROOT / path.lstrip("/"))
            for name in set(names.split(",")) & set(CONTROLLERS):
                found[name] = ROOT / name / path.lstrip("/")
    return found


@cache
def _parents() -> dict[str, Path]:
    own = {name: folder for name, folder in _own().items() if os.access(folder, os.W_OK)}
    if not (own and _is_v2(ROOT)):
        return own
    folder = next(iter(own.values()))  # The same for all.
    try:
        return dict.fromkeys(_hand_down(folder), folder) if _is_delegated(folder) else {}
    except OSError:
        return {}


def _is_delegated(folder: Path) -> bool:
    """Says whether we may manage the cgroup. Under systemd, it must be marked as delegated."""
    marks = {"user.delegate", "trusted.delegate"} & set(os.listxattr(folder))
    return bool(marks) or not Path("/run/systemd/system").exists()


def _hand_down(folder: Path) -> list[str]:
    """Enables controllers for the children of a v2 cgroup, and returns their names.

    A cgroup that does so can hold no process, so ours move to a child. Nobody else's are moved.
    """
    control = folder / "cgroup.subtree_control"
    if enabled := control.read_text().split():  # Only the root can have these and processes.
        return [name for name in CONTROLLERS if name in enabled]
    offered = (folder / "cgroup.controllers").read_text().split()
    names = [name for name in CONTROLLERS if name in offered]
    members = _members(folder)
    ours = {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}
    if not names or (members & _members(folder)) - ours:
        return []
    (leaf := folder / f"treadle-{os.getpid()}-main").mkdir(exist_ok=True)
    atexit.register(_take_back, leaf, names)
    _move(folder, leaf)
    control.write_text(" ".join(f"+{name}" for name in names))
    return names


def _take_back(leaf: Path, names: list[str]) -> None:
    with suppress(OSError):
        (leaf.parent / "cgroup.subtree_control").write_text(" ".join(f"-{n}" for n in names))
        _move(leaf, leaf.parent)
        leaf.rmdir()


def _move(source: Path, target: Path) -> None:
    for _ in range(3):  # One may have forked meanwhile.
        for pid in _members(source):
            with suppress(ProcessLookupError):
                (target / "cgroup.procs").write_text(str(pid))


def _members(folder: Path) -> set[int]:
    return set(map(int, (folder / "cgroup.procs").read_text().split()))


def _set_limit(folder: Path, controller: str, limits: Limits) -> None:
    def write(name: str, value: object) -> None:
        (folder / name).write_text(str(value))

    v2, quota = _is_v2(folder), int(limits.cpus * CPU_PERIOD)
    if controller == "pids":
        write("pids.max", limits.processes)
    elif controller == "cpu":
        write("cpu.max" if v2 else "cpu.cfs_quota_us", quota)
        if limits.cpu_weight != USUAL_CPU_WEIGHT:
            write(*(("cpu.weight", limits.cpu_weight) if v2 else ("cpu.shares", limits.cpu_shares)))
    else:
        write("memory.max" if v2 else "memory.limit_in_bytes", limits.memory_bytes)
        with suppress(OSError):  # The kernel does not count swap.
            if v2:
                write("memory.swap.max", 0)
            else:
                write("memory.memsw.limit_in_bytes", limits.memory_bytes)


def _remove_abandoned(parent: Path) -> None:
    """Removes those of processes that were killed. The kernel keeps any that is in use."""
    owners = set(re.findall(r"treadle-(\d+)-", " ".join(os.listdir(parent))))  # noqa: PTH208
    for pid in owners:
        if not psutil.pid_exists(int(pid)):
            for folder in parent.glob(f"treadle-{pid}-*"):
                _try_removing(folder)


def _try_removing(folder: Path) -> bool:
    with suppress(OSError):
        folder.rmdir()
    return not folder.exists()


def _is_v2(folder: Path) -> bool:
    return (folder / "cgroup.controllers").exists()
