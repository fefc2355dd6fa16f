"""A review's findings, and what Treadle measured of their reproductions."""

from typing import Literal

from pydantic import BaseModel, computed_field

Severity = Literal["blocking", "should_fix", "minor"]
SEVERITIES: dict[Severity, str] = {
    "blocking": "Blocking",
    "should_fix": "Should fix",
    "minor": "Minor",
}
"""The labels, worst first."""


class Measurement(BaseModel):
    """One run of a reproduction, in a fresh sandbox."""

    commit: str
    result: Literal["passed", "failed", "timed_out", "not_started"]
    exit_code: int | None = None
    reason: str = ""
    """Why it did not start."""
    output: str = ""

    @property
    def words(self) -> str:
        return {
            "passed": "passes",
            "failed": f"fails (exit code {self.exit_code})",
            "timed_out": "times out",
            "not_started": f"does not start ({self.reason})",
        }[self.result]


class Reproduction(BaseModel):
    """A command that is meant to fail because of a finding, with the scratch files it needs."""

    command: str
    files: dict[str, str] = {}
    head: Measurement
    base: Measurement | None = None
    """None if the run on the head did not fail, so that the base could tell nothing."""
    is_new_file: bool = False
    """The base lacks the finding's file."""
    latest: Measurement | None = None
    """The run after the latest push, if there has been one."""

    @property
    def scratch_files(self) -> list[tuple[str, str]]:
        return list(self.files.items())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shown(self) -> bool:
        """Says whether it failed on the head and passed on the base."""
        return self.head.result == "failed" and bool(self.base and self.base.result == "passed")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        """Says what was measured, in Treadle's own words."""
        lead = "Shown" if self.shown else "Not shown"
        text = f"{lead}: the command {self.head.words} on the change"
        if self.base:
            too = " too" if self.base.result == "failed" else ""
            text += f", and {self.base.words} on the base{too}"
            if self.is_new_file and not self.shown:
                text += ", which lacks this file"
        if self.latest:
            text += f". On {self.latest.commit[:10]} it {self.latest.words}"
        return f"{text}."


class ReviewFinding(BaseModel):
    number: int
    """It counts from 1, through all the rounds of a review."""
    path: str
    start_line: int
    end_line: int
    commit: str
    """The commit that the path and lines are in. They move on with each push that keeps them."""
    quote: str = ""
    """The text of those lines. It is empty if the change deletes the file."""
    severity: Severity
    title: str
    why: str
    suggestion: str | None = None
    """The text to put in place of the lines."""
    reproduction: Reproduction | None = None
    state: Literal["open", "resolved", "withdrawn"] = "open"
    resolved_by: Literal["reproduction", "model"] | None = None
    resolution: str = ""
    """The model's reason for calling it resolved, or for withdrawing it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shown(self) -> bool:
        return bool(self.reproduction and self.reproduction.shown)

    @property
    def blocks(self) -> bool:
        return self.state == "open" and self.severity == "blocking"

    @property
    def label(self) -> str:
        return SEVERITIES[self.severity]

    @property
    def place(self) -> str:
        end = f"-{self.end_line}" if self.end_line > self.start_line else ""
        return f"{self.path}:{self.start_line}{end}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def evidence(self) -> str:
        """Says in Treadle's own words what stands behind the finding, or behind its end."""
        if self.resolved_by == "reproduction":
            return "Resolved: Treadle ran its reproduction again, and it passes now."
        if self.resolved_by == "model":
            return "Resolved in the model's judgement. Treadle has not measured that."
        if self.reproduction:
            lead = "Withdrawn in the model's judgement. " if self.state == "withdrawn" else ""
            return lead + self.reproduction.verdict
        return "The model's judgement, with no reproduction."

    def is_at_least(self, severity: str) -> bool:
        order: list[str] = list(SEVERITIES)
        return order.index(self.severity) <= order.index(severity)


Finding = ReviewFinding
"""The class has the longer name since the API has another schema called Finding."""
