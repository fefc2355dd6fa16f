"""An eval as the page, the API and the command line show it. This imports no Django."""

import re
import unicodedata
from datetime import datetime
from decimal import Decimal
from typing import Literal
from uuid import UUID

from agent_worker.errors import TreadleError
from agent_worker.lib.schema import Amount, Schema

MAX_CASES = 100
MAX_MODELS = 6


def read_last(typed: object) -> int:
    """Reads how many cases are wanted: 10, "10", " +10 " or "10 commits"."""
    text = unicodedata.normalize("NFKC", str(typed)).strip().lower()
    found = re.fullmatch(r"\+?([0-9]{1,9})(\.0*)?\s*(cases?|changes?|commits?)?", text)
    if not (found and 0 < int(found[1]) <= MAX_CASES):
        raise TreadleError(f"The number of cases must be a whole number from 1 to {MAX_CASES}.")
    return int(found[1])


class EvalEstimate(Schema):
    runs: int
    """The most runs that there will be: one for each case and model."""
    likely: Amount | None
    """In dollars, from the team's recent work. Null if a model has no prices or no history."""
    limit: Amount | None
    """What it costs if every run reaches the team's spending pause. Null if that is unknown."""
    summary: str


class EvalScore(Schema):
    """One model's figures. All but `errors` and `spent` are over the compared cases."""

    model: str
    model_id: int
    solved: int
    cases: int
    low: float
    high: float
    """With `low`, the 95% Wilson interval for the share of such cases that it solves."""
    cost: Amount | None
    """In dollars. Null if the model has no prices."""
    tokens: int
    seconds: float
    """How long the agent worked, without the queue, the setup and the scoring."""
    errors: int
    """Its runs in which the provider or Treadle failed. They count for no model."""
    spent: Amount
    """In dollars, for all of its runs."""

    @property
    def interval(self) -> str:
        return f"{self.low:.0%} to {self.high:.0%}" if self.cases else ""

    @property
    def cost_each(self) -> str:
        if not self.cases:
            return ""
        if self.cost is None:
            return f"{self.tokens // self.cases:,} tokens"
        each = self.cost / self.cases
        return f"${each:,.4f}" if 0 < each < Decimal("0.1") else f"${each:,.2f}"

    @property
    def time_each(self) -> str:
        if not self.cases:
            return ""
        minutes, seconds = divmod(round(self.seconds / self.cases), 60)
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


class EvalComparison(Schema):
    """The first model against another, on the cases that only one of the two solved."""

    model: str
    wins: int
    """How many only the first model solved."""
    losses: int
    p_value: float
    """Of McNemar's exact test, two-sided."""
    significant: bool
    """The p-value is under 0.05, divided by the number of pairs of models."""
    summary: str


class EvalRun(Schema):
    model: str
    result: Literal["waiting", "started", "solved", "unsolved", "error"]
    label: str
    detail: str
    """Why it is not solved, or not scored."""
    task: UUID | None
    """The task that has its transcript and its diff."""
    cost: Amount
    seconds: float

    @property
    def look(self) -> str:
        """Names the status of a task that is coloured alike."""
        looks = {"started": "running", "solved": "completed", "unsolved": "failed"}
        return looks.get(self.result, "untested" if self.result == "error" else "")


class EvalCommit(Schema):
    commit: str
    subject: str
    """Empty once the eval is erased."""


class EvalCase(EvalCommit):
    issues: list[int]
    """The issues that the agent was given. With none, it was given the commit's message."""
    must_fix: int
    """How many tests must go from failing to passing."""
    must_keep: int
    """How many must keep passing."""
    runs: list[EvalRun]
    """In the order of `scores`."""


class PassedOver(EvalCommit):
    reason: str
    """A stable code, for programs."""
    explanation: str


class EvalSummary(Schema):
    id: UUID
    url: str
    repository: str
    created_by: str
    created_at: datetime
    last: int
    """How many cases were asked for."""
    state: Literal["running", "stopping", "stopped", "finished"]
    models: list[str]

    @property
    def short_id(self) -> str:
        return str(self.id)[:8]

    @property
    def look(self) -> str:
        return {"running": "running", "finished": "completed"}.get(self.state, "")

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "stopping")


class EvalReport(EvalSummary):
    why_stopped: str
    can_resume: bool
    erased: bool
    progress: str
    runs_done: int
    runs_planned: int
    """It counts the cases that are still being looked for."""
    headline: str
    notes: list[str]
    """What else a reader must know to judge the figures."""
    compared: int
    """How many cases have a score from every model."""
    scores: list[EvalScore]
    """The most solved first, and then the cheapest."""
    comparisons: list[EvalComparison]
    cases: list[EvalCase]
    passed_over: list[PassedOver]
    search: UUID
    """The task whose transcript shows how the commits were measured."""
