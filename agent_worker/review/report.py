"""How a review stands, in the shape that every surface shows."""

from typing import Literal

from agent_worker.lib.schema import Schema
from agent_worker.proof.model import Proof
from agent_worker.review.findings import Finding

State = Literal["under_way", "failed", "stopped", "partial", "complete"]


class ReviewReport(Schema):
    task: str
    """The id of the review's own task."""
    model: str
    state: State
    """Only with `complete` does an empty list mean that nothing was found."""
    headline: str
    """The review in one line. It holds only numbers and Treadle's own words."""
    head: str
    base: str
    base_branch: str
    newer_head: str = ""
    """The pull request's newest commit, if Treadle knows of one that this review is not about."""
    since: str
    """The head of the round before, if only what is new since then was read."""
    summary: str
    error: str
    findings: list[Finding]
    """The open and the worst come first. A withdrawn one is listed only if it was shown."""
    new: list[int]
    """The numbers of the open findings that this round added."""
    resolved: list[int]
    """The numbers of the findings that this round found resolved."""
    least_severity: str
    """Findings below it are not posted on a pull request."""
    unread: list[str]
    notes: list[str]
    proof: Proof | None

    @property
    def open(self) -> list[Finding]:
        return [each for each in self.findings if each.state == "open"]

    @property
    def blocking(self) -> list[Finding]:
        return [each for each in self.findings if each.blocks]

    @property
    def to_post(self) -> list[Finding]:
        """Lists the open findings that are severe enough for the forge, new or not."""
        return [each for each in self.open if each.is_at_least(self.least_severity)]

    @property
    def withdrawn_to_post(self) -> list[Finding]:
        """Lists the findings that were shown and then withdrawn, if severe enough for the forge."""
        withdrawn = (each for each in self.findings if each.state == "withdrawn")
        return [each for each in withdrawn if each.is_at_least(self.least_severity)]
