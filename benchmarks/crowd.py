"""Many tasks at once on a model that streams, each watched by two websockets."""

import json
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.model import TimedModel
from benchmarks.service import MODES, PEOPLE, Service, project, service
from tests.support import eventually

DELTAS, SECONDS = 40, 2


class Watchers(subprocess.Popen[str]):
    """A process that stands in for the browsers."""

    def __init__(self, treadle: Service) -> None:
        argv = [sys.executable, str(Path(__file__).with_name("watchers.py")), treadle.url]
        super().__init__(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._sessions = cycle(treadle.sessions)

    def watch(self, task: str) -> None:
        """Opens two people's websockets on a task."""
        for session in islice(self._sessions, 2):
            print(task, session, file=self.stdin, flush=True)

    def delays(self) -> list[float]:
        """Waits for the tasks' answers, and returns each delta's delay to each socket in ms."""
        return json.loads(self.communicate(timeout=120)[0])

    def __exit__(self, *_: object) -> None:
        self.kill()  # After a failure, it would wait for answers that never come.
        self.wait()


def submit(treadle: Service, count: int, watchers: Watchers, watch_every: int = 1) -> list[str]:
    """Has all the people submit tasks at once, and returns the addresses of their pages."""
    tasks = []
    with ThreadPoolExecutor(PEOPLE) as people:
        for number, task in enumerate(people.map(lambda _: treadle.start(), range(count))):
            tasks.append(task)
            if number % watch_every == 0:
                watchers.watch(task)
    return tasks


def measure(options: Namespace) -> Iterator[list[str]]:
    tasks, steps = max(2, round(100 * options.scale)), max(2, round(30 * options.scale))
    yield [
        f"{tasks} tasks of {steps} steps",
        "One alone",
        "All",
        "Ratio",
        "Last start",
        "Delta to socket, median",
        "p95",
        "PSS for each further task",
        "CPU seconds: Treadle, whole machine",
    ]
    for mode in options.modes:
        with (
            project() as folder,
            TimedModel(1, DELTAS, SECONDS) as model,
            service(mode, model, folder) as treadle,
        ):
            _run(treadle, model, 1)  # Fills the mirror, and loads the code.
            model.steps = steps
            alone, least, _ = _run(treadle, model, 1)
            before = _cpu_seconds(treadle)
            together, most, delays = _run(treadle, model, tasks)
            starts = sorted(talk.arrivals[0] for talk in model.talks.values())
            spent = [new - old for old, new in zip(before, _cpu_seconds(treadle), strict=True)]
        # A socket that opens late gets its task's first step whole, and with its true delays.
        assert len(delays) == 2 * tasks * steps * DELTAS, "some deltas never reached a socket"
        yield [
            MODES[mode],
            f"{alone:.1f} s",
            f"{together:.1f} s",
            f"{together / alone:.2f}",
            f"{starts[-1] - starts[0]:.1f} s",
            f"{statistics.median(delays):.0f} ms",
            f"{statistics.quantiles(delays, n=20)[-1]:.0f} ms",
            f"{(most - least) / (tasks - 1) / 1024:.1f} MB",
            "{:.0f}, {:.0f}".format(*spent),
        ]


def _run(treadle: Service, model: TimedModel, count: int) -> tuple[float, int, list[float]]:
    """Runs tasks at once.

    Returns the total seconds, the kB used halfway, and the deltas' delays.
    """
    model.talks.clear()
    with Watchers(treadle) as watchers:
        began = time.time()
        tasks = submit(treadle, count, watchers)
        time.sleep(model.steps * SECONDS / 2)
        eventually(lambda: len(model.talks) == count, 300)
        memory = pss_kb(treadle)
        model.wait_for_ends(count)
        delays = watchers.delays()
    for task in tasks:
        treadle.wait(task)
    return max(talk.ended for talk in model.talks.values()) - began, memory, delays


def pss_kb(treadle: Service) -> int:
    """Returns the memory of Treadle's processes and their descendants, sandboxes included."""
    roots = [psutil.Process(process.pid) for process in treadle.processes]
    total = 0
    for each in [*roots, *(child for root in roots for child in root.children(recursive=True))]:
        with suppress(psutil.NoSuchProcess):
            total += each.memory_full_info().pss
    return total // 1024


def _cpu_seconds(treadle: Service) -> tuple[float, float]:
    """Returns the CPU time of Treadle's own processes, and of the whole machine."""
    own = sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in treadle.processes)
    machine = psutil.cpu_times()
    return own, machine.user + machine.nice + machine.system + machine.softirq
