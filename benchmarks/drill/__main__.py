"""Runs tasks under injected faults, and checks the promises of docs/recovery.md.

    python -m benchmarks.drill [--faults N | --short] [--seed N] [--keep FOLDER]

It starts PostgreSQL, Redis, Gitea, a web server and two workers on loopback, and removes them.
"""

import argparse
import io
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import django

from benchmarks.drill import plan
from benchmarks.drill.cluster import Cluster
from tests.support import disks


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--faults", type=int, default=200, help="inject at least this many")
    size.add_argument("--short", action="store_true", help="a few tasks, and each fault once")
    parser.add_argument("--keep", type=Path, help="a new folder for the logs and data of this run")
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    if not disks.may_mount():
        parser.error("it mounts small disks in a namespace of its own, so run it as root")
    return options


def main():
    options = parse_options()
    if not options.unshared:
        os.execvp(
            disks.UNSHARE[0], [*disks.UNSHARE, sys.executable, *sys.orig_argv[1:], "--unshared"]
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its servers end too.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(redirect_stdout(io.StringIO()))  # Each process's log, as it is ended.
        cluster = Cluster(folder, stack)
        django.setup()
        from benchmarks.drill.evidence import keep_evidence
        from benchmarks.drill.run import Drill

        drill = Drill(cluster, stack, at_least=2) if options.short else Drill(cluster, stack)
        counts = plan.SHORT if options.short else plan.sized(options.faults)
        verdict = drill.run(plan.steps(counts, options.seed))
        verdict.figures = {"seed": options.seed, **verdict.figures}
        print(verdict, file=sys.__stdout__, flush=True)
        if verdict.broken or options.keep:
            kept = options.keep or Path(tempfile.mkdtemp(prefix="treadle-drill-"))
            keep_evidence(kept, cluster, drill, verdict)
            print(f"The logs and data are in {kept}", file=sys.__stdout__)
    return bool(verdict.broken)


sys.exit(main())
