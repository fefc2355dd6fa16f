"""The time until the model is first asked. The first run of each only warms the caches."""

import statistics
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.model import TimedModel
from benchmarks.service import MODES, Service, project, service
from tests.support.git import git

RUNS = 7


def measure(options: Namespace) -> Iterator[list[str]]:
    files = round(10_000 * options.scale)
    yield ["Until the first request", "20 files", f"{files:,} files", "Follow-up"]
    with project() as small, project(files) as large, TimedModel(0) as model:
        model.strict = False  # Codex sends nulls that the rules refuse.
        yield ["A local `git clone`", *(_median(partial(_clone, p)) for p in (small, large)), ""]
        if not options.no_peers:
            start = partial(_until_asked, model, partial(peers.codex, model.url, small))
            yield [f"Codex CLI {peers.CODEX_VERSION}", _median(start), "", ""]
        for mode in options.modes:
            with service(mode, model, small, large) as treadle:
                runs = [partial(_submit, treadle, repository) for repository in (1, 2)]
                treadle.wait(task := treadle.start())
                runs.append(partial(_follow_up, treadle, task))
                row = [_median(partial(_until_asked, model, run)) for run in runs]
            yield [MODES[mode], *row]


def _median(run: Callable[[], float]) -> str:
    return f"{statistics.median([run() for _ in range(RUNS + 1)][1:]) * 1000:.0f} ms"


def _until_asked(model: TimedModel, run: Callable[[], float]) -> float:
    model.talks.clear()
    began = run()
    return model.only_talk().arrivals[0] - began


def _submit(treadle: Service, repository: int) -> float:
    began = time.time()
    treadle.wait(treadle.start(repository))
    return began


def _follow_up(treadle: Service, task: str) -> float:
    began = time.time()
    treadle.follow_up(task)
    treadle.wait(task)
    return began


def _clone(source: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        git(source, "clone", "-q", ".", folder)
        return time.time() - began
