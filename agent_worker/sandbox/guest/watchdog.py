"""Enforces the limits that the kernel does not, and counts each one that is reached."""

# ruff: noqa: PTH110, PTH116, PTH123, PTH208
from __future__ import annotations

import math
import os
import resource
import signal
import stat
import threading
import time
from collections import Counter
from contextlib import suppress

from agent_worker.sandbox.guest.memfd import memory_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

SAMPLE_SECONDS = 0.25
MB = 1024**2
KILLED = 128 + signal.SIGKILL
MEMORY_EVENTS = "/opt/treadle/memory.events"  # Where bubblewrap shows its cgroup's counts.
_KERNEL_COUNTS = (
    MEMORY_EVENTS,
    "/sys/fs/cgroup/memory.events",
    "/sys/fs/cgroup/memory/memory.oom_control",
)
_IN_MEMORY = ("/tmp", "/dev/shm")
_HOST_KEEPS_BYTES = 512 * MB


class Watchdog:
    def __init__(self, memory: int, processes: int, disk: int, folders: list[str]) -> None:
        self.exempt: set[int] = set()
        """The sessions that go on when the disk limit ends the others."""
        self.killing = threading.Lock()
        self._memory, self._processes, self._disk, self._folders = memory, processes, disk, folders
        self._reached: Counter[bytes] = Counter()
        self._kernel_counts = [path for path in _KERNEL_COUNTS if os.path.exists(path)]
        self._most_free = 0
        self._last_used: int | None = None
        self._tolerated = disk
        self._awake = [threading.Event(), threading.Event()]
        with memory_file() as probe:
            # The hidden file system of memfds, System V segments and anonymous shared memory.
            self._shared_device = os.fstat(probe.fileno()).st_dev

    def confine(self, cpus: float) -> None:
        """Limits processes and CPUs, where no container engine does.

        Processes are counted within the sandbox's user namespace.
        """
        with suppress(ValueError):  # The host's own limit is lower.
            resource.setrlimit(resource.RLIMIT_NPROC, (self._processes, self._processes))
        shuffled = sorted(os.sched_getaffinity(0), key=lambda _: os.urandom(4))
        os.sched_setaffinity(0, shuffled[: math.ceil(cpus)])

    def start(self) -> None:
        self._check_disk()
        # A thread each, because measuring a large workspace takes a while.
        for check, awake in zip((self._check_processes, self._check_disk), self._awake):
            threading.Thread(target=_repeat, args=(check, awake), daemon=True).start()

    def wake(self) -> None:
        """Resumes sampling, because a process has started."""
        for each in self._awake:
            each.set()

    def reached(self, look: bool = False) -> Counter[bytes]:
        """Returns how often each limit has been reached. `look` takes a sample first."""
        if look:
            with suppress(OSError):
                self._check_processes()
                if any(each.f_blocks and not each.f_bfree for each in map(os.statvfs, _IN_MEMORY)):
                    self._reached[b"tmp"] += 1
        killed = sum(_numbers(path).get("oom_kill", 0) for path in self._kernel_counts)
        return self._reached + Counter({b"memory": killed})

    def _check_processes(self) -> None:
        found = {pid: _numbers(f"/proc/{pid}/status") for pid in _pids() if pid != 1}
        threads = threading.active_count() + sum(each.get("Threads", 0) for each in found.values())
        # Short of the limit, since a process that could not fork has often ended by now.
        if threads >= 0.9 * self._processes:
            self._reached[b"processes"] += 1
        self._check_memory(found)

    def _check_memory(self, statuses: dict[int, dict[str, int]]) -> None:
        unowned = sum(map(_filled, _IN_MEMORY)) + _system_v_bytes()
        held = {pid: _deleted_files(pid, {self._shared_device}) for pid in statuses}
        memfds = {file: size for files in held.values() for file, size in files.items()}
        room = self._memory - unowned - sum(memfds.values())
        used = {
            pid: (each.get("RssAnon", 0) + each.get("RssShmem", 0)) * 1024
            for pid, each in statuses.items()
        }
        if sum(used.values()) > room:
            used = {pid: self._mapped_bytes(pid, memfds, rough) for pid, rough in used.items()}
        if sum(used.values()) > room:
            if unowned > 0.75 * self._memory:
                os._exit(KILLED)  # Nothing else frees it, and no command would have room.
            self._reached[b"memory"] += 1
            largest = max(used, key=lambda pid: used[pid] + sum(held[pid].values()))
            os.kill(largest, signal.SIGKILL)

    def _mapped_bytes(self, pid: int, counted: dict[tuple[int, int], int], rough: int) -> int:
        """Measures slowly but exactly: what is shared, or counted as a file, counts once."""
        total = share = 0
        is_shared = False
        try:
            with open(f"/proc/{pid}/smaps", "rb") as file:
                for row in map(bytes.split, file):
                    if not row[0].endswith(b":"):  # A mapping begins.
                        device = os.makedev(*(int(part, 16) for part in row[3].split(b":")))
                        is_shared = (
                            device == self._shared_device
                            and (device, int(row[4])) not in counted
                            and not row[5].startswith(b"/SYSV")
                        )
                    elif row[0] == b"Pss:":
                        share = int(row[1])
                    elif row[0] == b"Anonymous:":
                        total += share if is_shared else min(share, int(row[1]))
        except PermissionError:
            return rough
        except OSError:  # It has ended.
            return 0
        return total * 1024

    def _check_disk(self) -> None:
        """Enforces the disk limit. It walks the folders only after free space falls by a step."""
        system = os.statvfs(self._folders[0])
        free, step = system.f_bavail * system.f_frsize, self._disk // 20
        self._most_free = max(self._most_free, free)
        fallen = self._most_free - free
        if fallen < min(step, max(free // 8, MB)):  # Smaller steps as the host's disk fills.
            return
        self._most_free = free
        used, before = self._disk_used(), self._last_used
        self._last_used = used
        host_keeps = min(_HOST_KEEPS_BYTES, system.f_blocks * system.f_frsize // 10)
        if used > self._tolerated:
            self._end_commands(b"disk")
            # A step more, so that there is room to clean up.
            self._tolerated = max(self._disk, self._disk_used() + step)
        elif free < host_keeps and before is not None and used - before > fallen // 20:
            self._end_commands(b"host disk")
        elif used <= self._disk:
            self._tolerated = self._disk

    def _disk_used(self) -> int:
        devices = {os.stat(folder).st_dev for folder in self._folders}
        deleted: dict[tuple[int, int], int] = {}
        for pid in _pids():
            deleted.update(_deleted_files(pid, devices))
        return sum(_sizes(self._folders)) + sum(deleted.values())

    def _end_commands(self, limit: bytes) -> None:
        self._reached[limit] += 1
        with self.killing, suppress(ProcessLookupError):
            os.kill(-1, signal.SIGSTOP)  # All but process 1, so that none forks meanwhile.
            for pid in _pids():
                with suppress(OSError):
                    if pid != 1 and os.getsid(pid) not in self.exempt:
                        os.kill(pid, signal.SIGKILL)
            os.kill(-1, signal.SIGCONT)


def _repeat(check: Callable[[], None], awake: threading.Event) -> None:
    """Repeats a check, but sleeps while no command runs, as when the model is thinking."""
    while awake.wait():
        time.sleep(SAMPLE_SECONDS)
        awake.clear()
        try:
            if _pids() != [1]:
                awake.set()
            check()
        except OSError:
            awake.set()


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _rows(path: str) -> list[list[str]]:
    """Splits a file of the kernel's into lines and words. One that is gone has none."""
    try:
        with open(path, "rb", buffering=0) as file:
            return [line.split() for line in file.read().decode("latin-1").split("\n") if line]
    except OSError:
        return []


def _numbers(path: str) -> dict[str, int]:
    """Reads a file whose lines are a name and a number."""
    rows = _rows(path)
    return {row[0].rstrip(":"): int(row[1]) for row in rows if row[1:] and row[1].isdecimal()}


def _filled(folder: str) -> int:
    system = os.statvfs(folder)
    return (system.f_blocks - system.f_bfree) * system.f_frsize


def _system_v_bytes() -> int:
    rows = _rows("/proc/sysvipc/shm")
    return sum(int(row[rows[0].index("rss")]) for row in rows[1:])


def _deleted_files(pid: int, devices: set[int]) -> dict[tuple[int, int], int]:
    """Measures the nameless files that a process has open, by device and inode."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                file = os.stat(f"/proc/{pid}/fd/{name}")
                if file.st_dev in devices and not file.st_nlink and stat.S_ISREG(file.st_mode):
                    found[file.st_dev, file.st_ino] = file.st_blocks * 512
    return found


def _sizes(folders: list[str]) -> Iterator[int]:
    waiting = list(folders)
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                        yield status.st_blocks * 512
                    else:
                        yield status.st_blocks * 512 // max(status.st_nlink, 1)
