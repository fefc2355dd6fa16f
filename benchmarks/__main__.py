"""Measures Treadle beside a baseline and its peers, in one run: python -m benchmarks [PART ...]"""

import argparse
import os
import platform
import sys
from collections.abc import Iterator
from itertools import chain

from benchmarks import capacity, changes, crowd, pages, peers, projects, starts, steps, tasks
from benchmarks.service import MODES

PARTS = {"steps": steps, "starts": starts, "crowd": crowd, "pages": pages, "changes": changes}
PARTS["capacity"] = capacity
INSIDE = "TREADLE_BENCHMARK_OFFLINE"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = f"{', '.join(PARTS)}, which is the default; or projects, which needs the network"
    parser.add_argument("parts", nargs="*", metavar="PART", help=parts)
    names = [each.name for each in projects.PROJECTS]
    parser.add_argument("--only", nargs="+", choices=names, metavar="NAME", help="these projects")
    parser.add_argument("--jobs", type=int, default=1, help="how many projects run at once")
    parser.add_argument("--verbose", action="store_true", help="print every project's setup")
    parser.add_argument("--base-url", help="give small tasks to the real model at this address")
    parser.add_argument("--model", help="that model's name")
    parser.add_argument("--mode", choices=MODES, help="only this one")
    parser.add_argument("--protocol", choices=steps.PROTOCOLS, help="for steps: only this one")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--scale", type=float, default=1, help="0.1 makes each size a tenth")
    parser.add_argument("--steps", type=int, help="of each task in capacity, whatever the scale")
    parser.add_argument("--edits", action="store_true", help="in capacity, each step edits a file")
    options = parser.parse_args()
    if "projects" in options.parts or options.only:
        if options.parts != ["projects"] or options.base_url or options.model:
            parser.error("projects goes with no other PART and no model, and --only goes with it")
        print_table(projects.measure(options))
        return
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if options.base_url or options.model:
        if options.parts or not (options.base_url and options.model):
            parser.error("--base-url and --model go together, and with no PART")
        print_table(tasks.measure(options))
        return
    options.modes = [options.mode] if options.mode else list(MODES)
    options.protocols = [options.protocol] if options.protocol else list(steps.PROTOCOLS)
    if INSIDE not in os.environ:
        if not options.no_peers:
            peers.install()
        # All the rest has loopback alone, so that no peer can call home.
        argv = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        argv += [sys.executable, "-m", "benchmarks", *sys.argv[1:]]
        os.execvpe("bwrap", argv, os.environ | {INSIDE: "1"})
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in options.parts or PARTS:
        print_table(PARTS[name].measure(options))


def print_table(rows: Iterator[list[str]]) -> None:
    head = next(rows)
    print()
    for row in chain([head, ["---"] * len(head)], rows):
        print("|", " | ".join(row), "|", flush=True)


main()
