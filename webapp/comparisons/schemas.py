"""A comparison as the page, the API and the command line show it. This imports no Django."""

from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

from pydantic import PlainSerializer

from agent_worker.lib.schema import Schema
from agent_worker.proof.model import Proof
from webapp.comparisons.evidence import CrossRun

State = Literal["waiting", "comparing", "ranked", "not_compared"]


class ComparedAttempt(Schema):
    id: UUID
    number: int
    model: str
    outcome: str
    outcome_label: str
    rank: int | None = None
    """1 for the best. Null until the attempts are ranked."""
    findings: str = ""
    """What was measured of it, in words."""
    reason: str = ""
    """Why it ranks above the next one. Empty for the last."""
    proof: Proof | None
    files: int
    added: int
    removed: int
    cost: Annotated[Decimal, PlainSerializer(lambda cost: f"{cost:f}", return_type=str)] | None
    """In dollars. Null if its model has no price."""
    tokens: int
    seconds: float
    """The time that workers have spent on it, without waits in the queue or for a person."""


class Comparison(Schema):
    task: UUID
    url: str
    state: State
    """`waiting` for attempts to end, `comparing` them, `ranked`, or `not_compared`."""
    summary: str
    """Which attempt is best and why, or else how the comparison stands."""
    notes: list[str] = []
    """What went wrong, and what was not measured."""
    recommended: int | None = None
    """The best attempt's number. Null if none is good enough."""
    picked: int | None
    picked_by: str | None
    """A person's name, or `Treadle`."""
    attempts: list[ComparedAttempt]
    """In the order of their numbers."""
    cross_runs: list[CrossRun] = []

    @property
    def best_first(self) -> list[ComparedAttempt]:
        return sorted(self.attempts, key=lambda each: each.rank or each.number)
