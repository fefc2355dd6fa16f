"""What a team has used, for admins."""

from dataclasses import asdict
from datetime import date
from typing import Literal

from django.http import StreamingHttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from webapp.accounts.access import SignedInRequest
from webapp.api.access import managed_team
from webapp.api.bodies import Number
from webapp.api.forms import as_typed, require_valid
from webapp.api.routes.transcript import answers_with
from webapp.api.schemas import Dollars, Shape, Usage
from webapp.oversight.forms import UsageForm
from webapp.oversight.review import reading
from webapp.oversight.usage import totals

router = Router(tags=["Usage"])


class Scope(BaseModel):
    person: Number | None = Field(None, description="A member's id.")
    repository: Number | None = None
    model: Number | None = None
    since: date | None = Field(None, description="The first day, in UTC.")
    until: date | None = Field(None, description="The last day, in UTC.")


class UsageFilter(Scope):
    by: Literal["day", "person", "repository", "model"] = "day"


class UsageRow(Usage):
    name: str
    """The day, or the name of the person, the repository or the model."""
    tasks: int
    cost: Dollars
    opened_pulls: int
    merged_pulls: int
    cached_share: float | None
    merged_share: float | None
    cost_per_merged: Dollars | None


class MonthlySpending(Shape):
    spent: Dollars
    budget: Dollars | None
    forecast: Dollars
    """By the month's end, at the pace so far."""


class UsageReport(Shape):
    since: date
    until: date
    total: UsageRow
    rows: list[UsageRow]
    """Every day of the period in order, or else the costliest first."""
    month: MonthlySpending
    """The whole team's, in this calendar month, whatever the filters are."""


@router.get("/usage", response=UsageReport)
def get_usage(request: SignedInRequest, wanted: Query[UsageFilter]) -> UsageReport:
    """Adds up tasks, tokens and cost: by default for the last 30 days, and at most for a year."""
    team = managed_team(request)
    require_valid(form := UsageForm(as_typed(wanted.model_dump()), team))
    total, by = totals.usage(team, form.cleaned_data, form.names)
    month = totals.this_month(team)
    return UsageReport(
        since=form.cleaned_data["since"],
        until=form.cleaned_data["until"],
        total=_row("Total", total),
        rows=[_row(str(name), each) for name, each in by[wanted.by]],
        month=month._replace(forecast=round(month.forecast, 2)),
    )


@router.get("/usage/export", openapi_extra=answers_with("text/csv"))
def export_usage(request: SignedInRequest, wanted: Query[UsageFilter]) -> StreamingHttpResponse:
    """Downloads the rows as CSV."""
    team = managed_team(request)
    require_valid(form := UsageForm(as_typed(wanted.model_dump()), team))
    return reading.export_usage(request, team, form, wanted.by)


def _row(name: str, sums: totals.Totals) -> UsageRow:
    per_merged = sums.cost_per_merged
    return UsageRow(
        name=name,
        cached_share=sums.cached_share,
        merged_share=sums.merged_share,
        cost_per_merged=None if per_merged is None else round(per_merged, 6),
        **asdict(sums),
    )
