"""The time from one reply to the next request, a command included."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.model import TimedModel
from benchmarks.service import MODES, project, service

PROTOCOLS = {"responses": "Responses", "messages": "Messages", "chat": "Chat Completions"}
Runs = list[tuple[int, int]]
"""For each run, its steps and how many of the last ones count. 0 stands for all."""


def measure(options: Namespace) -> Iterator[list[str]]:
    short, long = (round(steps * options.scale) for steps in (200, 1000))
    runs = [(short, 0), (long, long // 10)]
    ratio = "× baseline"  # noqa: RUF001
    yield ["Median step", "", f"{short} steps", ratio, f"Last {long // 10} of {long:,}", ratio]
    with project() as folder:
        for protocol in options.protocols:
            baseline = _of_peer(partial(peers.baseline, protocol=protocol), folder, runs)
            found = {"Baseline": baseline}
            for mode in options.modes:
                found[MODES[mode]] = _of_treadle(mode, protocol, folder, runs)
            if protocol == "responses":  # With a setup, each step also looks at the lock files.
                mode = options.modes[0]
                found[f"{MODES[mode]}, with a setup"] = _of_treadle(
                    mode, protocol, folder, runs[:1], "true"
                )
            if protocol == "responses" and not options.no_peers:
                # The SDK's long run would take ten minutes.
                sdk = _of_peer(peers.agents_sdk, folder, runs[:1])
                found[f"Agents SDK {peers.SDK_VERSION}, no sandbox"] = sdk
                codex = _of_peer(peers.codex, folder, runs)
                found[f"Codex CLI {peers.CODEX_VERSION}, sandboxed"] = codex
            for name, times in found.items():
                pairs = zip(times, baseline, strict=False)
                cells = [
                    cell for ms, least in pairs for cell in (f"{ms:.1f} ms", f"{ms / least:.1f}")
                ]
                yield [PROTOCOLS[protocol], name, *cells, "", ""][:6]


def _of_peer(run: Callable[[str, Path], float], folder: Path, runs: Runs) -> list[float]:
    times = []
    for steps, last in runs:
        with TimedModel(steps) as model:
            model.strict = False  # Codex sends nulls that the rules refuse.
            run(model.url, folder)
        times.append(model.only_talk().step_ms(last))
    return times


def _of_treadle(mode: str, protocol: str, folder: Path, runs: Runs, setup: str = "") -> list[float]:
    times = []
    with TimedModel(0) as model, service(mode, model, folder, TREADLE_PROTOCOL=protocol) as treadle:
        model.protocols, model.strict = {protocol}, False
        if setup:
            treadle.save_setup(1, setup)
        for model.steps, last in runs:
            model.talks.clear()
            treadle.wait(treadle.start())
            times.append(model.only_talk().step_ms(last))
    return times
