"""Hundreds of streaming tasks on PostgreSQL and Redis, at a real model's pace, a few watched."""

import math
import os
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.crowd import DELTAS, Watchers, pss_kb, submit
from benchmarks.crowd_model import CrowdModel
from benchmarks.service import Service, project, service
from benchmarks.usage import Servers, counting_servers
from tests.support import eventually

TASKS, STEPS, SECONDS, WATCH_EVERY = 500, 30, 10, 25
_UNFINISHED = "SELECT 1 FROM threads_thread WHERE status IN ('queued', 'preparing', 'running')"
_NOT_DONE = "SELECT status, count(*) FROM threads_thread WHERE status != 'completed' GROUP BY 1"


class Sample(NamedTuple):
    at: float
    requests: int
    used: dict[str, float]


@dataclass
class Run:
    began: Sample
    all_started: Sample
    last_step: Sample
    """The first task has begun its last step. Since `all_started`, none has started or ended."""
    ended: Sample
    memory_kb: int
    held: dict[str, int]
    delays: list[float]

    @property
    def seconds(self) -> float:
        return self.ended.at - self.began.at


def measure(options: Namespace) -> Iterator[list[str]]:
    tasks = max(2, round(TASKS * options.scale))
    steps = options.steps or max(2, round(STEPS * options.scale))
    workers = len(os.sched_getaffinity(0))  # As "Sizing" in docs/operations.md advises.
    slots = str(math.ceil(tasks / workers))
    yield [f"{tasks} tasks of {steps} steps, on {workers} workers of {slots} slots", "", "", ""]
    with (
        project() as folder,
        counting_servers() as servers,
        CrowdModel(0, DELTAS, SECONDS) as model,
        service(
            "team", model, folder, workers=workers, TREADLE_CONCURRENCY=slots, **servers.settings
        ) as treadle,
    ):
        treadle.run()  # Fills the mirror, and loads the code.
        model.steps, model.edits = steps, options.edits
        alone = _run(treadle, servers, model, 1)
        together = _run(treadle, servers, model, tasks)
        warnings = sum(each.log.read_text().count(" WARNING ") for each in treadle.processes)
        for worker in treadle.processes[1:]:
            worker.kill()  # It would take a last snapshot in each of its kept sandboxes.
    rows = {
        "One alone": f"{alone.seconds:.1f} s",
        "All": f"{together.seconds:.1f} s",
        "Ratio": f"{together.seconds / alone.seconds:.2f}",
        "Until the last has started": f"{together.all_started.at - together.began.at:.1f} s",
        "Delta to socket, median": f"{statistics.median(together.delays):.0f} ms",
        "Delta to socket, p95": f"{statistics.quantiles(together.delays, n=20)[-1]:.0f} ms",
        "PSS for each further task": (
            f"{(together.memory_kb - alone.memory_kb) / (tasks - 1) / 1024:.1f} MB"
        ),
        "Warnings in the logs": str(warnings),
    }
    rows |= {f"{k}, with one and all": f"{v}, {together.held[k]}" for k, v in alone.held.items()}
    yield from ([name, value, "", ""] for name, value in rows.items())
    yield ["Used", "The whole run", "A step while all run", "A second with one task"]
    for name in together.ended.used:
        yield [name, *_shares(name, alone, together, tasks)]


def _shares(name: str, alone: Run, together: Run, tasks: int) -> list[str]:
    whole = together.ended.used[name] - together.began.used[name]
    first, last = together.all_started, together.last_step
    steps = last.requests - first.requests
    used = last.used[name] - first.used[name]
    step = f"{used / steps:.2f}" if steps >= tasks else "too few steps"
    first, last = alone.all_started, alone.last_step
    return [
        f"{whole:.0f}",
        step,
        f"{(last.used[name] - first.used[name]) / (last.at - first.at):.1f}",
    ]


def _run(treadle: Service, servers: Servers, model: CrowdModel, count: int) -> Run:
    """Runs tasks at once, until the last one's turn has ended."""

    def requests() -> list[int]:
        return [len(talk.arrivals) for talk in list(model.talks.values())]

    def sample() -> Sample:
        return Sample(time.time(), sum(requests()), servers.used(treadle))

    model.talks.clear()
    with Watchers(treadle) as watchers:
        began = sample()
        submit(treadle, count, watchers, WATCH_EVERY)
        eventually(lambda: len(model.talks) == count, 900)
        all_started = sample()
        while max(requests()) < model.steps and not model.faults:
            time.sleep(0.5)
        last_step, memory, held = sample(), pss_kb(treadle), servers.held(treadle)
        model.wait_for_ends(count)
        while servers.query(_UNFINISHED):
            time.sleep(0.5)
        ended = sample()
        assert not (others := servers.query(_NOT_DONE)), others
        delays = watchers.delays()
    # A turn that had lost its lease would have asked again.
    assert set(requests()) == {model.steps + 1}, "a request was repeated"
    sockets = 2 * math.ceil(count / WATCH_EVERY)
    assert len(delays) == sockets * model.steps * DELTAS, "some deltas never reached a socket"
    return Run(began, all_started, last_step, ended, memory, held, delays)
