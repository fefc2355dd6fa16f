"""The time until the model is first asked.

The ways to start take turns, so that a change in the machine's speed touches all of them alike. The
first round only warms the caches.
"""

import statistics
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import ceil
from pathlib import Path

from benchmarks import large_setup, peers
from benchmarks.model import MODEL, WINDOW, TimedModel
from benchmarks.service import MODES, Service, migrate_quickly, project, service
from tests.support.git import git
from tests.support.install import Install

ROUNDS = 21
CODEX = f"Codex CLI {peers.CODEX_VERSION}"
SMALL, LARGE, WITH_SETUP = 1, 2, 3
_MAKE_TOKEN = """
from webapp.accounts.actions.tokens import create_token
from webapp.accounts.models import Team, User
print(create_token(User.objects.earliest("pk"), Team.objects.get(), "benchmark", "write"))
"""

Start = Callable[[], float]
"""Runs a task to its end, and returns when it began."""


def measure(options: Namespace) -> Iterator[list[str]]:
    yield ["Until the first request", "", "Time", "× Codex"]  # noqa: RUF001
    files, rounds = round(10_000 * options.scale), ceil(ROUNDS * options.scale)
    with ExitStack() as stack:
        small, *others = (stack.enter_context(project(count)) for count in (20, files, 20))
        model = stack.enter_context(TimedModel(0))
        model.strict = False  # Codex sends nulls that the rules refuse.
        large_setup.ignore_in(others[1])
        clone = statistics.median(_clone(others[0]) for _ in range(rounds))
        yield ["A local `git clone`", f"{files:,} files", f"{clone * 1000:.0f} ms", ""]
        for mode in options.modes:
            starts: dict[str, Start] = {}
            if not options.no_peers:
                starts[CODEX] = partial(peers.codex, model.url, small)
            with service(mode, model, small, *others) as treadle, _home(model) as home:
                starts |= _on_server(treadle, small, files, options.scale)
                if mode == "embedded":
                    starts["`treadle run` with no server"] = partial(_run, home, small)
                times = _medians(model, starts, rounds)
            for name, seconds in times.items():
                ratio = f"{seconds / times[CODEX]:.2f}" if CODEX in times else ""
                yield [MODES[mode], name, f"{seconds * 1000:.0f} ms", ratio]


def _on_server(treadle: Service, checkout: Path, files: int, scale: float) -> dict[str, Start]:
    treadle.save_setup(WITH_SETUP, large_setup.script(scale))
    prepared = treadle.install.manage("shell", "-v0", "-c", _MAKE_TOKEN)
    assert prepared.returncode == 0, prepared.stderr
    client = Install(treadle.install.folder)
    client.env |= {"TREADLE_URL": treadle.url, "TREADLE_TOKEN": prepared.stdout.strip()}
    setup = f"A new task with a cached setup of {large_setup.MEGABYTES * scale:.0f} MB"
    return {
        "A new task, 20 files": partial(_submit, treadle, SMALL),
        f"A new task, {files:,} files": partial(_submit, treadle, LARGE),
        setup: partial(_submit, treadle, WITH_SETUP),
        "A follow-up": partial(_follow_up, treadle, treadle.run()),
        "`treadle run` as a client": partial(_run, client, checkout),
    }


@contextmanager
def _home(model: TimedModel) -> Iterator[Install]:
    """Yields an install with a home of its own, on which no server runs."""
    with tempfile.TemporaryDirectory() as folder:
        install = Install(Path(folder))
        install.env |= {"OPENAI_BASE_URL": model.url, "TREADLE_MODEL": MODEL}
        install.env |= {"TREADLE_CONTEXT_WINDOW": str(WINDOW), "DATABASE_URL": "", "REDIS_URL": ""}
        migrate_quickly(install.home)
        yield install


def _medians(model: TimedModel, starts: dict[str, Start], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in starts}
    for _ in range(rounds + 1):
        for name, start in starts.items():
            model.talks.clear()
            began = start()
            times[name].append(model.only_talk().arrivals[0] - began)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def _submit(treadle: Service, repository: int) -> float:
    began = time.time()
    treadle.wait(treadle.start(repository))
    return began


def _follow_up(treadle: Service, task: str) -> float:
    began = time.time()
    treadle.run(task)
    return began


def _run(install: Install, checkout: Path) -> float:
    began = time.time()
    done = install.run("run", "Go", cwd=checkout)
    assert done.returncode == 0, done.stderr
    return began


def _clone(source: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        git(source, "clone", "-q", ".", folder)
        return time.time() - began
