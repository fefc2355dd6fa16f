"""Reads what `cargo test` prints. Stable Rust has no other report."""

import re
from collections import Counter

from agent_worker.reports.builder import STOPPED_EARLY, Builder
from agent_worker.reports.results import Status
from agent_worker.reports.sources import Sources

_TARGET = re.compile(
    r"^ +(?:Running (?:unittests )?(\S+\.rs) \(\S*/([^/\s]+)-[0-9a-f]{16}\)|Doc-tests (\S+))$",
    re.MULTILINE,
)
_TEST = re.compile(r"^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ignored)?", re.M)
_TOTALS = re.compile(r"^test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ig", re.M)
_FAILURES = re.compile(r"^failures:\n((?:    .+\n)+)\ntest result: ", re.MULTILINE)
_PRINTED = re.compile(r"^---- (.+) stdout ----$", re.MULTILINE)
_NOT_COMPILED = re.compile(
    r'^error: could not compile `([\w-]+)`(?: \((\w+)(?: "([\w-]+)")?( test)?\))?', re.MULTILINE
)
_LINE = re.compile(r" ?\(line (\d{1,9})\)")


def read_cargo(command: str, output: str, builder: Builder, sources: Sources) -> None:
    """Adds each test as `binary (its source)::name`."""
    pieces = _TARGET.split(output)
    for start in range(1, len(pieces), 4):
        path, binary, documented, text = pieces[start : start + 4]
        target = f"{documented} (doc)" if documented else f"{binary} ({path})"
        # Unit tests are spread over the crate's sources.
        file = sources.find(path.removesuffix(".rs")) if path and path.startswith("tests/") else ""
        _read_target(target, file, text, builder)
    if "error: test failed, to rerun" in output and not re.search(r"\d targets? failed:", output):
        builder.cut_short(STOPPED_EARLY)
    if re.search(r"\bcargo( \+\S+)? (test|t)\b", f"{command}\n{output}"):
        _read_build(output, builder, sources)


def _read_target(target: str, file: str, text: str, builder: Builder) -> None:
    builder.has_results = True
    # A line can have a test's output where its verdict belongs, so the closing list is trusted.
    failed = {line.strip() for found in _FAILURES.findall(text) for line in found.splitlines()}
    results = re.split(r"(?m)^(?:failures|successes):$", text)[0]
    if "(doc)" in target:  # Since the 2024 edition they can run in several batches.
        results = text
    totals = _TOTALS.findall(text) if "(doc)" in target else _TOTALS.findall(text)[-1:]
    statuses: dict[str, Status] = {}
    for name, ignored in _TEST.findall(results):
        statuses[name] = "failed" if name in failed else "skipped" if ignored else "passed"
    counts = Counter(statuses.values())
    expected = [sum(int(each[n]) for each in totals) for n in range(3)]
    if not totals or expected != [counts["passed"], counts["failed"], counts["skipped"]]:
        builder.cut_short("the runner's output does not name every test")
        ended = dict(
            re.findall(r"(?m)^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED)$", results)
        )
        statuses = {name: "passed" if end == "ok" else "failed" for name, end in ended.items()}
    printed = _PRINTED.split(text)
    messages = dict(zip(printed[1::2], printed[2::2], strict=True))
    for name in sorted(statuses, key=_in_source_order):
        message = re.split(r"\nnote: run with|\nfailures:\n", messages.get(name, ""))[0]
        builder.add(f"{target}::{_LINE.sub('', name)}", statuses[name], file, message)


def _in_source_order(name: str) -> tuple[str, int]:
    """Orders an item's doc-tests, whose ids leave out the line because any edit moves it."""
    line = _LINE.search(name)
    return _LINE.sub("", name), int(line[1]) if line else 0


def _read_build(output: str, builder: Builder, sources: Sources) -> None:
    first = re.search(r"(?m)^error(\[E\d+\])?: .*", output)
    for package, kind, target, as_test in _NOT_COMPILED.findall(output):
        binary = (target or package).replace("-", "_")
        prefix = f"{binary} (" if kind == "test" or as_test else ""
        file = sources.find(f"tests/{target}") if kind == "test" else ""
        builder.add_load_error(target or package, prefix, file, first[0] if first else "")
        builder.cut_short(STOPPED_EARLY)
