"""Decides whether a command failed only because of tests that fail on the base too.

An exit code does not say what caused it. So every sign of another cause counts against the change.
"""

import re
from dataclasses import replace

from agent_worker.proof.compare import Comparison
from agent_worker.proof.runs import Run, Runs
from agent_worker.proof.steps import ends_with_its_tests

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_OTHER_FAULTS = {
    "its coverage is too low": re.compile(
        r"Required test coverage of .{1,20} not reached|Coverage failure|\bless than fail[-_]under"
        r"|coverage threshold for .{1,80} not met|does not meet .{0,200}threshold"
        r"|Coverage checks have not been met|Rule violated for "
    ),
    "a linter or compiler reports errors": re.compile(
        r"(?m)^Found [1-9]\d* errors?\b|\b[1-9]\d* problems? \([1-9]|\b[1-9]\d* offenses? detected"
        r"|\bwould be reformatted\b|\berror TS\d+:|^\S+:\d+:\d+: [A-Z]{1,4}\d{3,4} "
    ),
    "something failed outside the tests": re.compile(
        r"Segmentation fault|core dumped|Fatal Python error|INTERNALERROR|heap out of memory"
        r"|Unhandled (Errors?|Rejection)|\bcommand not found\b"
    ),
}
_TOTALS = re.compile(
    r"\b\d+ (passed|failed|passing|failing)\b|^Ran \d+ tests?\b|^\W+fail \d+$|^FAIL$|Tests run: \d"
    r"|\b\d+ tests? completed\b|^\d+ (examples?|runs|tests), "
)
_LAST_LINES = 5


def other_fault(output: str) -> str:
    """Names a cause of failure in a check's output that is not a test, or returns ""."""
    text = _COLOURS.sub("", output)
    return next((cause for cause, sign in _OTHER_FAULTS.items() if sign.search(text)), "")


def why_not_shared(comparison: Comparison, run: Run | None = None) -> str:
    """Says why a failed run is more than the base's failing tests, or returns "" if it is not.

    `run` stands in for the first run on the change.
    """
    now = run or comparison.runs.change
    if comparison.faults or not now.has_failed_tests:
        return "its failure is not that of the base's tests"
    if not now.is_complete:
        return "not all of its tests ran"
    if now.other_fault:
        return now.other_fault
    if not ends_with_its_tests(comparison.command, comparison.change.text_of):
        return "it has more steps after its tests, which need a line of their own in the checks"
    is_alike = ends_as_on_the_base(replace(comparison.runs, change=now))
    return "" if is_alike else "it does not end as it does on the base"


def ends_as_on_the_base(runs: Runs) -> bool:
    failed = (run for run in runs.base if run.outcome == "failed" and run.is_complete)
    return any(_ends_alike(runs.change, base) for base in failed)


def _ends_alike(now: Run, base: Run) -> bool:
    """Says whether all that follows the runner's totals is in the base's output too."""
    lines = _lines(now.tail)
    totals = [number for number, line in enumerate(lines) if _TOTALS.search(line)]
    ending = lines[totals[-1] + 1 :] if totals else lines[-_LAST_LINES:]
    known = set(map(_without_numbers, _lines(base.tail)))
    return now.exit_code == base.exit_code and known.issuperset(map(_without_numbers, ending))


def _lines(tail: str) -> list[str]:
    return [line.strip() for line in _COLOURS.sub("", tail).split("\n") if line.strip()]


def _without_numbers(line: str) -> str:
    """Drops each word that has a digit, as times and the names of temporary files do."""
    return " ".join(word for word in line.split() if not re.search(r"\d", word))
