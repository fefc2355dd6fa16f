"""How many real projects get from attaching to running tests, with no model and no person."""

import statistics
import sys
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from agent_worker.environment.check_output import any_passed
from agent_worker.history.items import Json
from agent_worker.scripted.replies import Answer, say, shell
from agent_worker.scripted.server import ScriptedServer
from benchmarks.model import MODEL, WINDOW
from benchmarks.projects.sources import PROJECTS, Source, as_repository, private_mirrors
from benchmarks.service import migrate_quickly
from tests.support.install import Install
from webapp.environments.report import CheckProof, Overview

PROMPT = "Open the workspace."
_PREPARING = threading.Lock()
"""The projects share one migrated database and one list of Debian's sources."""


class Result(NamedTuple):
    overview: Overview
    has_diff: bool
    cold_seconds: float
    cached_seconds: float | None = None

    @property
    def fault(self) -> str:
        """Says why the project does not count, or "" if it does."""
        proof = self.overview.proof
        if proof is None or not proof.checks:
            return (
                f"the {proof.failed_script} script failed" if proof and proof.log else "no checks"
            )
        if self.has_diff:
            return "the setup left files in the diff"
        if any(each.verdict == "slow" for each in proof.checks):
            return "a check did not finish in time"
        return "" if all(map(_ran_tests, proof.checks)) else "a check ran no test that passed"


def _ran_tests(check: CheckProof) -> bool:
    """Is stricter than Treadle, to which a check has started if its linter found a fault."""
    passes = check.verdict == "passed" or any_passed(check.tail)
    return check.started and passes


def measure(options: Namespace) -> Iterator[list[str]]:
    chosen = [each for each in PROJECTS if not options.only or each.name in options.only]
    yield ["Project", "Needs", "Tests run", "Checks", "Cold, s", "Cached, s"]
    counted: list[Result] = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for source, result in zip(chosen, pool.map(_measure_one, chosen), strict=True):
            counted += [] if result.fault else [result]
            if result.fault or options.verbose:
                print(result.overview.model_dump_json(indent=1), file=sys.stderr)
            yield [f"{source.name} {source.version}", *_cells(result)]
    times = [(each.cold_seconds, each.cached_seconds) for each in counted]
    medians = [f"{statistics.median(each):.0f}" for each in zip(*times, strict=True)] or ["", ""]
    yield ["All, and the median", "", f"{len(counted)} of {len(chosen)}", "", *medians]


def _measure_one(source: Source) -> Result:
    with tempfile.TemporaryDirectory() as folder, Install(Path(folder)) as install:
        with _PREPARING:
            migrate_quickly(install.home)
            repository = as_repository(source, Path(folder, source.name))
        with standing_in_for_the_model(install):
            result = attempt(install, repository)
            if result.fault:
                return result
            return result._replace(cached_seconds=run_task(install, repository)[0])


def _cells(result: Result) -> list[str]:
    definition, proof = result.overview.definition, result.overview.proof
    needs = [*definition.runtimes, *(x.name for x in definition.services)] if definition else []
    return [
        ", ".join(needs),
        f"no: {result.fault}" if result.fault else "yes",
        ", ".join(each.verdict for each in proof.checks) if proof else "",
        f"{result.cold_seconds:.0f}",
        "" if result.cached_seconds is None else f"{result.cached_seconds:.0f}",
    ]


@contextmanager
def standing_in_for_the_model(install: Install) -> Iterator[None]:
    """A task needs someone to ask. This one runs one idle command, and repairs nothing."""

    def script(request: Json) -> Answer:
        has_run = any("output" in item for item in request["input"])
        is_task = PROMPT in str(request["input"])
        return [shell("true") if is_task and not has_run else say("There is nothing to change.")]

    with ScriptedServer(script) as model:
        install.timeout = 3600
        install.env |= {"OPENAI_BASE_URL": model.url, "TREADLE_MODEL": MODEL}
        install.env |= {"TREADLE_CONTEXT_WINDOW": str(WINDOW), "TREADLE_SANDBOX": "bubblewrap"}
        install.env["TREADLE_AUTOMATIC_SETUP"] = "true"
        hosts = [install.env.get("TREADLE_PRIVATE_HOSTS", ""), *private_mirrors()]
        install.env["TREADLE_PRIVATE_HOSTS"] = " ".join(hosts)
        yield


def attempt(install: Install, repository: Path) -> Result:
    """Runs the repository's first task, which attaches it, sets it up and proves the setup."""
    seconds, has_diff = run_task(install, repository)
    overview = Overview(**install.json("environment", cwd=repository))
    assert overview.origin == "detected", overview.summary
    return Result(overview, has_diff, seconds)


def run_task(install: Install, repository: Path) -> tuple[float, bool]:
    """Returns how long a task took, and whether it has a diff."""
    began = time.monotonic()
    patch = repository.with_suffix(".patch")
    task = install.json("run", "--patch", patch, PROMPT, cwd=repository)
    assert task["status"] == "completed", task["error"]
    return time.monotonic() - began, patch.exists() and patch.stat().st_size > 0
