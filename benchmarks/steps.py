"""The time from one reply to the next request, a command included.

Each agent takes turns with the baseline, so that a change in the machine's speed touches both.
"""

import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.model import TimedModel
from benchmarks.service import MODES, project, service

PROTOCOLS = {"responses": "Responses", "messages": "Messages", "chat": "Chat Completions"}


class Run(NamedTuple):
    steps: int
    counted: int
    """How many of the last steps count."""
    rounds: int


Agent = Callable[[Run], float]
"""Holds one conversation, and returns its median step in ms."""


def measure(options: Namespace) -> Iterator[list[str]]:
    few, many = (round(steps * options.scale) for steps in (200, 1000))
    rounds = ceil(21 * options.scale)
    short, long = Run(few, few, rounds), Run(many, many // 10, ceil(rounds / 7))
    against = ["Baseline", "Ratio"]
    yield ["Median step", "", f"{few} steps", *against, f"Last {many // 10} of {many:,}", *against]
    with project() as folder:
        for protocol in options.protocols:
            baseline = partial(_of_peer, partial(peers.baseline, protocol=protocol), folder)
            row = partial(_row, PROTOCOLS[protocol], baseline)
            for mode in options.modes:
                with _treadle(mode, protocol, folder) as treadle:
                    cells = row(MODES[mode], treadle, short, long)
                yield cells  # Only now, since the service holds back what is printed.
            if protocol != "responses":
                continue
            # With a setup, each step also looks at the lock files.
            with _treadle(options.modes[0], protocol, folder, setup="true") as treadle:
                cells = row(f"{MODES[options.modes[0]]}, with a setup", treadle, short)
            yield cells
            if not options.no_peers:
                once = short._replace(rounds=1)
                # The SDK's long run would take ten minutes.
                sdk = partial(_of_peer, peers.agents_sdk, folder)
                yield row(f"Agents SDK {peers.SDK_VERSION}, no sandbox", sdk, once)
                codex = partial(_of_peer, peers.codex, folder)
                yield row(
                    f"Codex CLI {peers.CODEX_VERSION}, sandboxed",
                    codex,
                    once,
                    long._replace(rounds=1),
                )


def _row(protocol: str, baseline: Agent, name: str, agent: Agent, *runs: Run) -> list[str]:
    cells = [protocol, name]
    for run in runs:
        pairs = [(agent(run), baseline(run)) for _ in range(run.rounds)]
        cells += [f"{statistics.median(times):.1f} ms" for times in zip(*pairs, strict=True)]
        cells.append(f"{statistics.median(ms / least for ms, least in pairs):.2f}")
    return [*cells, "", "", ""][:8]


def _of_peer(converse: Callable[[str, Path], float], folder: Path, run: Run) -> float:
    with TimedModel(run.steps) as model:
        model.strict = False  # Codex sends nulls that the rules refuse.
        converse(model.url, folder)
    return model.only_talk().step_ms(run.counted)


@contextmanager
def _treadle(mode: str, protocol: str, folder: Path, setup: str = "") -> Iterator[Agent]:
    with TimedModel(0) as model, service(mode, model, folder, TREADLE_PROTOCOL=protocol) as treadle:
        model.protocols, model.strict = {protocol}, False
        if setup:
            treadle.save_setup(1, setup)

        def converse(run: Run) -> float:
            model.talks.clear()
            model.steps = run.steps
            treadle.wait(treadle.start())
            return model.only_talk().step_ms(run.counted)

        yield converse
