"""Runs tasks under injected faults, and checks the promises of docs/recovery.md.

    python -m benchmarks.drill [--seed N] [--short]

It starts PostgreSQL, Redis, Gitea, a web server and two workers on loopback, and removes them.
"""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import django

from benchmarks.drill import plan
from benchmarks.drill.cluster import Cluster


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="a few tasks, and each fault once")
    parser.add_argument("--logs", type=argparse.FileType("w"), default=os.devnull)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its servers end too.
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(options.logs))  # Each process's, as it is ended.
        cluster = Cluster(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
        django.setup()
        from benchmarks.drill.run import Drill

        steps = plan.steps(plan.SHORT if options.short else plan.FULL, options.seed)
        verdict = Drill(cluster, stack).run(steps)
    print(f"seed: {options.seed}", *(f"{k}: {v}" for k, v in verdict.figures.items()), sep="\n")
    print(*(f"BROKEN: {each}" for each in verdict.broken), sep="\n")
    print(f"broken promises: {len(verdict.broken)}")
    return bool(verdict.broken)


sys.exit(main())
