"""Works out which tests a change must fix and keep, and scores another change by them."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel

from agent_worker.proof.paths import is_test_file
from agent_worker.reports.results import Report

Reports = Mapping[str, Report | None]
"""Each check's report, by its command."""
Tests = dict[str, list[str]]
"""The ids of tests, by the command of their check."""


class Expected(BaseModel):
    must_fix: Tests = {}
    must_keep: Tests = {}

    @property
    def commands(self) -> set[str]:
        return {*self.must_fix, *self.must_keep}

    def common_with(self, other: "Expected") -> "Expected":
        """Keeps the tests that both measurements put in the same class, and so drops flaky ones."""
        return Expected(
            must_fix=_common(self.must_fix, other.must_fix),
            must_keep=_common(self.must_keep, other.must_keep),
        )


class Score(NamedTuple):
    unfixed: list[str]
    broken: list[str]

    @property
    def solved(self) -> bool:
        return not (self.unfixed or self.broken)


def size(tests: Tests) -> int:
    return sum(map(len, tests.values()))


def ran_to_its_end(report: Report | None) -> bool:
    """Allows for files that do not load, as in a project with an optional dependency."""
    return bool(report and report.cases and not report.cut_short)


def expectation(before: Reports, after: Reports) -> Expected:
    """Compares the parent, with the change's tests laid over it, to the change itself.

    A test that merely does not exist before, as a new doctest, is left out: nobody could guess it.
    """
    expected = Expected()
    for command, report in after.items():
        if report is None or (earlier := before.get(command)) is None:
            continue
        statuses = {case.id: case.status for case in earlier.cases}
        for case in (each for each in report.cases if each.status == "passed"):
            status = statuses.get(case.id)
            did_not_load = status is None and earlier.load_error_of(case.id) is not None
            if status == "passed":
                expected.must_keep.setdefault(command, []).append(case.id)
            elif status == "failed" or (
                did_not_load and (not case.file or is_test_file(case.file))
            ):
                expected.must_fix.setdefault(command, []).append(case.id)
    return expected


def score(expected: Expected, *runs: Reports) -> Score:
    """Lists the tests that passed in none of the runs. One that is skipped or gone has not."""
    passed = {
        (command, case.id)
        for reports in runs
        for command, report in reports.items()
        for case in (report.cases if report else ())
        if case.status == "passed"
    }

    def lacking(tests: Tests) -> list[str]:
        return [each for key, ids in tests.items() for each in ids if (key, each) not in passed]

    return Score(lacking(expected.must_fix), lacking(expected.must_keep))


def _common(one: Tests, other: Tests) -> Tests:
    shared = {key: sorted({*ids} & {*other.get(key, ())}) for key, ids in one.items()}
    return {key: ids for key, ids in shared.items() if ids}
