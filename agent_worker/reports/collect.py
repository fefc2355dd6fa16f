"""Gathers what the runners of a finished check wrote and printed, into one Report."""

import io
import json
import re
from collections import defaultdict

from agent_worker.environment.checks import Check
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.reports.builder import UNREADABLE, Builder, Full
from agent_worker.reports.cargo import read_cargo
from agent_worker.reports.hooks import call_guest, has_steps
from agent_worker.reports.junit import read_junit
from agent_worker.reports.jvm import read_jvm
from agent_worker.reports.records import read_run
from agent_worker.reports.results import Report
from agent_worker.reports.sources import Sources
from agent_worker.reports.tap import read_tap
from agent_worker.sandbox.protocol import Finished, Sandbox
from agent_worker.tools.output import readable

MAX_BYTES = 64 * 1024**2
MAX_FILES = 20_000
MAX_SOURCES = 500_000
LONGEST_LINE = 1000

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
        _read(files, check, finished, builder, masker)
    except Full:
        builder.cut_short("its report is too large")
    if finished.exit_code and not _reached_last_step(check, files):
        builder.cut_short("a step failed, so the later ones did not run")
    return builder.report()


def _read(files: Files, check: Check, finished: Finished, builder: Builder, masker: Masker) -> None:
    listing = b"".join(data for _, data in files["sources"]).decode(errors="replace")
    sources = Sources(listing.split("\0", MAX_SOURCES)[:MAX_SOURCES])
    for _, data in files["named"]:
        read_junit(data, builder, sources)
    if check.junit and not files["named"]:
        builder.has_results = True
        builder.cut_short("it wrote no file that its junit option names")
    # Named files would repeat these tests, but do not tell whether the runner stopped early.
    aside = Builder(masker)
    found = aside if files["named"] else builder
    for _, data in files["run"]:
        read_run(data, found)
    output = _plain(finished, masker)
    recorded = len(found)
    read_cargo(check.command, output, found, sources)
    if not (files["run"] or files["jvm"] or len(found)):
        read_tap(output, found)
    if finished.skipped and len(found) > recorded:
        found.cut_short("its output is too long")
    read_jvm(files["jvm"], check.command, output, found, sources)
    if (unused := aside.report()) and not unused.whole:
        builder.cut_short(unused.cut_short or "a file of tests did not load")


def _plain(finished: Finished, masker: Masker) -> str:
    """Returns the output masked and uncoloured, with lines cut so that no pattern takes long."""
    text = masker.mask(readable(finished.head + finished.tail)).replace("\r\n", "\n")
    return re.sub(rf"(?m)^(.{{{LONGEST_LINE}}}).+", r"\1", text)


def _reached_last_step(check: Check, files: Files) -> bool:
    """Says whether a command such as `pytest && npm test` ended in its last part."""
    if not has_steps(check):
        return True
    last = b"".join(data for _, data in files["last step"]).decode(errors="replace")
    uncommented = re.sub(r"""\s#[^'"]*$""", "", check.command)
    # Bash prints the step with its own spacing, and `>&2` as `1>&2`.
    typed, ran = (re.sub(r"\s|\b1(?=>)", "", each).rstrip(";)}") for each in (uncommented, last))
    before = typed.removesuffix(ran)
    return before != typed and before[-1:] in ("", "&", ";", "|", "(", "{")


def _fetch(sandbox: Sandbox, check: Check, builder: Builder, stop: Stop) -> Files:
    arguments = {"patterns": list(check.junit), "most_bytes": MAX_BYTES}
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
