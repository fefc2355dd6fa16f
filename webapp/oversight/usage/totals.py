"""What a team has used, from the rows of steps and threads, which outlive erasure."""

import calendar
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Count, DateField, F, Q, QuerySet, Sum
from django.db.models.functions import Cast
from django.utils import timezone

from webapp.accounts.models import Team
from webapp.oversight.forms import midnight
from webapp.threads.budgets import STEP_PAYER, month_start, spent_this_month
from webapp.threads.models import WITHOUT_AGENT, Step, Thread

GROUPS = ("day", "person", "repository", "model")
# A step counts for whoever pays for it, and for the model that answered it.
_STEP_COLUMNS = ("person", "turn__thread__repository", "model")
_THREAD_COLUMNS = ("created_by", "repository", "model")
_SPENT = ("input_tokens", "cached_tokens", "output_tokens", "cache_write_tokens", "cost")


@dataclass
class Totals:
    tasks: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal = Decimal()
    opened_pulls: int = 0
    merged_pulls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cached_share(self) -> float | None:
        return self.cached_tokens / self.input_tokens if self.input_tokens else None

    @property
    def merged_share(self) -> float | None:
        return self.merged_pulls / self.opened_pulls if self.opened_pulls else None

    @property
    def cost_per_merged(self) -> Decimal | None:
        return self.cost / self.merged_pulls if self.merged_pulls else None


class Usage(NamedTuple):
    total: Totals
    by: dict[str, list[tuple[Any, Totals]]]
    """For each of GROUPS: every day in order, or names with the costliest first."""


class Month(NamedTuple):
    spent: Decimal
    budget: Decimal | None
    forecast: Decimal
    """By the month's end, at the pace so far."""

    @property
    def percent(self) -> int:
        return int(100 * self.spent / self.budget) if self.budget else 100


def usage(team: Team, chosen: Mapping[str, Any], names: Mapping[str, Mapping[int, str]]) -> Usage:
    # Adding 0 makes SQLite begin with the period's steps, not with every thread of the team.
    steps = Step.objects.alias(team=F("turn__thread__team_id") + 0).filter(team=team.pk)
    steps = steps.annotate(person=STEP_PAYER)
    threads = Thread.objects.filter(team=team).exclude(kind__in=WITHOUT_AGENT)
    pulls = {name: Sum(name) for name in ("opened_pulls", "merged_pulls")}
    cells = [
        *_cells(steps, _STEP_COLUMNS, chosen, {name: Sum(name) for name in _SPENT}),
        *_cells(
            threads, _THREAD_COLUMNS, chosen, pulls | {"tasks": Count("pk", filter=Q(listed=True))}
        ),
    ]
    total = Totals()
    sums: dict[str, dict[Any, Totals]] = {group: defaultdict(Totals) for group in GROUPS}
    for keys, amounts in cells:
        for totals in (total, *(sums[group][key] for group, key in zip(GROUPS, keys, strict=True))):
            for name, amount in amounts.items():
                setattr(totals, name, getattr(totals, name) + amount)
    since: date = chosen["since"]
    days = (since + timedelta(n) for n in range((chosen["until"] - since).days + 1))
    by: dict[str, list[tuple[Any, Totals]]] = {"day": [(day, sums["day"][day]) for day in days]}
    for group in GROUPS[1:]:
        named = ((names[group].get(pk, f"{group} {pk}"), each) for pk, each in sums[group].items())
        by[group] = sorted(named, key=lambda pair: (-pair[1].cost, -pair[1].tokens, pair[0]))
    return Usage(total, by)


def this_month(team: Team) -> Month:
    now = timezone.now()
    spent = sum(spent_this_month(team).values(), Decimal())
    days_gone = Decimal(max(1.0, (now - month_start()) / timedelta(1)))
    days = calendar.monthrange(now.year, now.month)[1]
    return Month(spent, team.monthly_budget, spent * days / days_gone)


def usage_rows(found: Usage, group: str) -> Iterator[list[object]]:
    counts = ("tasks", *_SPENT[:3], "opened_pulls", "merged_pulls")
    fractions = ("cached_share", "cost", "merged_share", "cost_per_merged")
    yield [group, *counts, *fractions, "cache_write_tokens"]
    for name, totals in found.by[group]:
        rounded = (getattr(totals, each) for each in fractions)
        yield [
            name,
            *(getattr(totals, each) for each in counts),
            *(None if value is None else f"{value:.6f}" for value in rounded),
            totals.cache_write_tokens,
        ]


def _cells(
    rows: QuerySet[Any], columns: tuple[str, ...], chosen: Mapping[str, Any], sums: dict[str, Any]
) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Yields the sums for each combination of day, person, repository and model."""
    narrowed = {c: chosen[g] for g, c in zip(GROUPS[1:], columns, strict=True) if chosen.get(g)}
    end = midnight(chosen["until"] + timedelta(1))
    rows = rows.filter(created_at__gte=midnight(chosen["since"]), created_at__lt=end, **narrowed)
    # A cast, since TruncDate calls into Python for each of SQLite's rows. Both are in UTC.
    grouped = rows.annotate(day=Cast("created_at", DateField())).values_list("day", *columns)
    for row in grouped.annotate(**{f"sum_{name}": each for name, each in sums.items()}):
        yield row[: len(GROUPS)], dict(zip(sums, row[len(GROUPS) :], strict=True))
