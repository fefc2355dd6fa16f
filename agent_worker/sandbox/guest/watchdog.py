"""Part of the guest: keeps to the limits that the kernel does not, and counts each one reached."""

# ruff: noqa: PTH110, PTH123, PTH208
from __future__ import annotations

import math
import os
import resource
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

SAMPLE_SECONDS = 0.25
_KERNEL_COUNTS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class Watchdog:
    def __init__(self, memory: int, processes: int, disk: int, folders: list[str]) -> None:
        self._memory, self._processes, self._disk, self._folders = memory, processes, disk, folders
        self._reached: Counter[bytes] = Counter()
        self._kernel_counts = [path for path in _KERNEL_COUNTS if os.path.exists(path)]
        self._most_free = 0
        self._tolerated = disk
        self._awake = [threading.Event(), threading.Event()]

    def confine(self, cpus: float) -> None:
        """Where the sandbox has no cgroup. Processes are counted within its user namespace."""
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
        """A process has been started."""
        for each in self._awake:
            each.set()

    def reached(self, look: bool = False) -> Counter[bytes]:
        """How often each limit has been reached. `look` takes a sample first."""
        if look:
            with suppress(OSError):
                self._check_processes()
        killed = sum(_numbers(path).get("oom_kill", 0) for path in self._kernel_counts)
        return self._reached + Counter({b"memory": killed})

    def _check_processes(self) -> None:
        if (pids := _pids()) == [1]:
            return
        found = {pid: _numbers(f"/proc/{pid}/status") for pid in pids}
        # Short of the limit, since a process that could not fork has often ended by now.
        if sum(each.get("Threads", 0) for each in found.values()) >= 0.9 * self._processes:
            self._reached[b"processes"] += 1
        used = {
            pid: each.get("RssAnon", 0) + each.get("RssShmem", 0) for pid, each in found.items()
        }
        del used[1]
        if sum(used.values()) * 1024 > self._memory:
            # The slower, exact figure, which counts once what forked processes share.
            for pid in used:
                used[pid] = _numbers(f"/proc/{pid}/smaps_rollup").get("Pss", used[pid])
            if sum(used.values()) * 1024 > self._memory:
                self._reached[b"memory"] += 1
                os.kill(max(used, key=used.__getitem__), signal.SIGKILL)

    def _check_disk(self) -> None:
        """The folders are walked only once the file system has filled by a step."""
        step = self._disk // 20
        system = os.statvfs(self._folders[0])
        free = system.f_bfree * system.f_frsize
        self._most_free = max(self._most_free, free)
        if self._most_free - free >= step:
            self._most_free = free
            used = sum(_sizes(self._folders))
            if used > self._tolerated:
                self._reached[b"disk"] += 1
                with suppress(ProcessLookupError):
                    os.kill(-1, signal.SIGKILL)  # All but process 1.
                # A step more, so that there is room to clean up and to make a checkpoint.
                self._tolerated = sum(_sizes(self._folders)) + step
            elif used <= self._disk:
                self._tolerated = self._disk


def _repeat(check: Callable[[], None], awake: threading.Event) -> None:
    """It sleeps while nothing else runs here, as while the model thinks."""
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


def _numbers(path: str) -> dict[str, int]:
    """A file of the kernel's whose lines are a name and a number."""
    try:
        with open(path, "rb") as file:
            rows = [line.split() for line in file.read().decode("latin-1").split("\n")]
    except OSError:
        return {}
    return {row[0].rstrip(":"): int(row[1]) for row in rows if row[1:] and row[1].isdecimal()}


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
