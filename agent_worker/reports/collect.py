"""Gathers what the runners of a finished check wrote and printed, into one Report."""

import io
import json
from collections import defaultdict

from agent_worker.environment.checks import Check
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.reports.builder import MAX_CASES, UNREADABLE, Builder, Full
from agent_worker.reports.hooks import call_guest
from agent_worker.reports.records import read_run
from agent_worker.reports.results import Report
from agent_worker.sandbox.protocol import Finished, Sandbox

MAX_BYTES = 64 * 1024**2
MAX_FILES = 20_000

Files = defaultdict[str, list[tuple[str, bytes]]]
"""The path and content of each file, by its kind."""


def read_report(
    sandbox: Sandbox, check: Check, finished: Finished, masker: Masker, stop: Stop
) -> Report | None:
    """Returns the results of a `hooked_command`, or None if no known runner left any."""
    builder = Builder(masker)
    if finished.ended != "exited":
        builder.cut_short("it timed out")
    files = _fetch(sandbox, check, builder, stop)
    try:
        for _, data in files["run"]:
            read_run(data, builder)
    except Full:
        builder.cut_short(f"it has more than {MAX_CASES:,} tests")
    return builder.report()


def _fetch(sandbox: Sandbox, check: Check, builder: Builder, stop: Stop) -> Files:
    arguments = {"patterns": [], "most_bytes": MAX_BYTES}
    sent = call_guest(sandbox, "gather", arguments, stop, keep=MAX_BYTES)
    if sent.tail:
        builder.cut_short(f"its reports are larger than {MAX_BYTES // 1024**2} MB")
    files: Files = defaultdict(list)
    stream = io.BytesIO(sent.head)
    for _ in range(MAX_FILES):
        try:
            kind, path, size = json.loads(stream.readline(10_000))
            files[str(kind)].append((str(path), stream.read(size)))
        except (ValueError, TypeError, OverflowError, RecursionError):
            builder.cut_short(UNREADABLE)
            return files
        if kind == "sources":  # These come last.
            return files
    builder.cut_short(f"it wrote more than {MAX_FILES:,} reports")
    return files
