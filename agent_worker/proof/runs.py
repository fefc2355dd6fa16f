"""The runs of one check that a proof is made from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from agent_worker.reports.results import Case, Report


class Run(BaseModel):
    """One run of one check."""

    outcome: Literal["ok", "failed", "timed_out", "interrupted"]
    exit_code: int | None = None
    tail: str = ""
    report: Report | None = None
    why_not_started: str = ""
    """Set if the output shows that the tests could not start."""
    other_fault: str = ""
    """Set if the output shows a cause of failure besides tests, such as too little coverage."""
    outage: bool = False
    """It failed, and the output blames the way to a server."""

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.report.cases} if self.report else {}

    @property
    def is_complete(self) -> bool:
        """Says whether every test has a result."""
        report = self.report
        ended = self.outcome in ("ok", "failed")
        return bool(ended and report and report.whole)

    @property
    def has_failed_tests(self) -> bool:
        return any(case.status == "failed" for case in self.cases.values())

    def status_of(self, test_id: str) -> str:
        """Returns "" for a test that has no result."""
        case = self.cases.get(test_id)
        return case.status if case else ""


@dataclass
class Runs:
    change: Run
    rerun: Run | None = None
    base: list[Run] = field(default_factory=list)
    """The run on the base and, if tests failed in it, its rerun."""
    new_tests: list[Run] = field(default_factory=list)
    """The base with the change's tests, and then again without those that could not be loaded."""
    old_tests: Run | None = None
    """The change with the base's tests."""
