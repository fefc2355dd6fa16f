"""The proof of a change: which tests it fixed, broke, added and altered."""

import re
from typing import Literal, NamedTuple

from pydantic import BaseModel, computed_field

MAX_LISTED = 200
RUNNER_CONFIG_WARNING = "This change touches files that decide which tests run, and how:"

RowName = Literal[
    "broken",
    "failing",
    "fixed",
    "proving",
    "not_proving",
    "unmeasured",
    "altered",
    "missing",
    "already_failing",
    "flaky",
]


class Heading(NamedTuple):
    label: str
    meaning: str
    tone: Literal["good", "bad", "warning", "plain"]


HEADINGS: dict[RowName, Heading] = {
    "broken": Heading("Broken", "Passed on the base, fails now", "bad"),
    "failing": Heading("Failing", "Fails now, and is new or has no result on the base", "bad"),
    "fixed": Heading("Fixed", "Failed on the base, passes now", "good"),
    "proving": Heading(
        "New, and proves the change", "Fails without the change, passes with it", "good"
    ),
    "not_proving": Heading("New, and proves nothing", "Passes without the change too", "warning"),
    "unmeasured": Heading("Not compared", "Has no result without the change", "plain"),
    "altered": Heading(
        "Removed, skipped or edited", "An existing test that the change altered", "warning"
    ),
    "missing": Heading("No result", "Ran on the base, and has no result now", "warning"),
    "already_failing": Heading("Already failing", "Fails on the base too", "warning"),
    "flaky": Heading("Flaky", "Changed its result on one rerun", "warning"),
}


_TERSE = {
    "removed, skipped or edited": "altered",
    "test configuration": "test config",
    r"new tests? (proves? nothing)": r"new \1",
    r"new tests? fail(s?) without this change": r"new prove\1 it",
    r"new tests? cannot load without this change": "new cannot load without it",
}


class ListedTest(BaseModel):
    name: str
    file: str = ""
    check: str
    """The command that ran it."""
    note: str = ""
    """Treadle's own words on why it is in this row."""
    message: str = ""
    """What the runner said of its failure."""
    loads_on_base: bool = True
    """False if it fails without the change only in that it cannot be imported or compiled."""


class Row(BaseModel):
    count: int = 0
    tests: list[ListedTest] = []
    """The first 200 of them."""

    @property
    def unlisted(self) -> int:
        return self.count - len(self.tests)


class Proof(BaseModel):
    base: str = ""
    """The commit that the change was compared with. Empty if the repository was."""
    total: int = 0
    """How many tests have a result on the change."""
    whole: bool = True
    """False if a run on the change ended before all its tests had a result."""
    broken: Row = Row()
    failing: Row = Row()
    fixed: Row = Row()
    proving: Row = Row()
    not_loading: int = 0
    """How many of those fail only in that they cannot be imported or compiled."""
    not_proving: Row = Row()
    unmeasured: Row = Row()
    altered: Row = Row()
    missing: Row = Row()
    already_failing: Row = Row()
    flaky: Row = Row()
    only_edited: int = 0
    """How many of the altered tests were edited, but still run and did not fail on the base."""
    passed_checks: int = 0
    failed_checks: int = 0
    """This leaves out a command that fails only for tests that fail on the base too."""
    untested_checks: int = 0
    runner_config: list[str] = []
    """The changed files that decide which tests run, or how."""
    notes: list[str] = []
    """What could not be measured, and why."""

    def rows(self) -> list[tuple[Heading, Row]]:
        """Lists the rows that have a test, the worst news first."""
        every = ((heading, getattr(self, name)) for name, heading in HEADINGS.items())
        return [(heading, row) for heading, row in every if row.count]

    @property
    def is_per_test(self) -> bool:
        return bool(self.total or self.rows())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> str:
        """Sums the proof up in one line, which holds only numbers and Treadle's own words."""
        parts = []
        if self.failed_checks and not (self.broken.count or self.failing.count):
            parts.append(f"{_count(self.failed_checks, 'check')} failed")
        if self.untested_checks:
            parts.append(f"{_count(self.untested_checks, 'check')} could not test the change")
        if self.is_per_test:
            parts.append(self._tests())
        elif parts or self.passed_checks:
            parts = parts or [f"{_count(self.passed_checks, 'check')} passed"]
            parts.append("no results test by test")
        else:
            parts.append("No check applies to the changed paths")
        if not self.whole:
            parts.append("results incomplete")
        if self.runner_config:
            parts.append("test configuration changed")
        return "; ".join(parts)

    def headline_within(self, characters: int) -> str:
        """Words a long line more tersely, since its end holds warnings that a cut would lose."""
        line = self.headline
        for wordy, terse in _TERSE.items():
            if len(line) > characters:
                line = re.sub(wordy, terse, line)
        return line

    def _tests(self) -> str:
        unloaded, idle = self.not_loading, self.not_proving.count
        proving = self.proving.count - unloaded
        before = [
            (self.fixed.count, "fixed"),
            (proving, f"new {_tests_that(proving, 'fail')} without this change"),
            # Even a test that asserts nothing does that, if its file imports something new.
            (unloaded, f"new test{'' if unloaded == 1 else 's'} cannot load without this change"),
            (idle, f"new {_tests_that(idle, 'prove')} nothing"),
        ]
        after = [
            (self.failing, "failing"),
            (self.altered, "removed, skipped or edited"),
            (self.missing, "with no result"),
            (self.already_failing, "already failing"),
            (self.flaky, "flaky"),
            (self.unmeasured, "not compared"),
        ]
        parts = [f"{count} {words}" for count, words in before if count]
        parts.append(f"{self.broken.count} broken")
        parts += [f"{row.count} {words}" for row, words in after if row.count]
        return f"{', '.join(parts)}, of {self.total}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _tests_that(number: int, verb: str) -> str:
    return f"test {verb}s" if number == 1 else f"tests {verb}"
