"""Estimates what a task will cost, from the tokens that the team's earlier tasks took."""

import statistics
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Min, QuerySet, Sum

from webapp.providers.models import Model
from webapp.repos.models import Repository
from webapp.threads.models import WITHOUT_AGENT, Status, Step, Thread, Turn
from webapp.threads.wording import dollars

MIN_TASKS = 3
RECENT_TASKS = 50
_TOKENS = ("input_tokens", "cached_tokens", "output_tokens", "cache_write_tokens")


class Estimate(NamedTuple):
    """What one attempt may cost, in dollars. The amounts are None if that is not known."""

    model: Model
    basis: str
    """What it is worked out from, or why it is not known."""
    typical: Decimal | None = None
    low: Decimal | None = None
    high: Decimal | None = None
    """Eight of ten of the earlier tasks lie between `low` and `high`."""

    def __str__(self) -> str:
        if self.typical is None or self.low is None or self.high is None:
            return f"unknown, as {self.basis}"
        low, high = dollars(self.low), dollars(self.high)
        spread = "" if low == high else f" (mostly {low} to {high})"
        return f"{_about(self.typical)}{spread}, going by {self.basis}"


def estimate(model: Model, repository: Repository) -> Estimate:
    """Prices the first turns of the most similar earlier tasks at the model's current prices."""
    if model.input_price is None or model.output_price is None:
        return Estimate(model, "it has no prices")
    tasks = Thread.objects.filter(team=repository.team_id, forked_from=None)
    tasks = tasks.exclude(kind__in=WITHOUT_AGENT)
    tasks = tasks.exclude(repository__url="")  # The sample's tokens are scripted.
    for similar, words in (
        (tasks.filter(model=model, repository=repository), "of its tasks in this repository"),
        (tasks.filter(model=model), "of its tasks"),
        (tasks.filter(repository=repository), "tasks of any model in this repository"),
    ):
        if len(costs := _costs(model, similar)) >= MIN_TASKS:
            low, *_, high = statistics.quantiles(costs, n=10, method="inclusive")
            return Estimate(model, f"{len(costs)} {words}", statistics.median(costs), low, high)
    return Estimate(model, "too few tasks have run so far")


def estimate_all(models: Sequence[Model], repository: Repository) -> list[Estimate]:
    """Returns an estimate for each attempt."""
    known = {model: estimate(model, repository) for model in set(models)}
    return [known[model] for model in models]


def total(estimates: Sequence[Estimate]) -> Decimal | None:
    """Adds the typical costs up. Returns None unless all are known."""
    known = [each.typical for each in estimates if each.typical is not None]
    return sum(known, Decimal()) if len(known) == len(estimates) else None


def describe(estimates: Sequence[Estimate]) -> list[str]:
    """Returns a line on all the attempts together, and then one for each model."""
    amount, count = total(estimates), len(estimates)
    each_pays = "1 attempt" if count == 1 else f"{count} attempts, each paid for"
    whole = "The total is unknown" if amount is None else f"In all, {_about(amount)}"
    lines = [f"{each_pays}. {whole}."]
    for each, times in Counter(estimates).items():
        name = each.model.name if times == 1 else f"{each.model.name}, each of {times}"
        lines.append(f"{name}: {each}.")
    return lines


def _about(amount: Decimal) -> str:
    text = dollars(amount)
    return f"about {text}" if text.startswith("$") else text


def _costs(model: Model, tasks: QuerySet[Thread]) -> list[Decimal]:
    recent = list(tasks.order_by("-created_at").values_list("pk", flat=True)[:RECENT_TASKS])
    firsts = Turn.objects.filter(thread__in=recent).values("thread").annotate(first=Min("pk"))
    steps = Step.objects.filter(turn__in=firsts.values("first"), turn__outcome=Status.COMPLETED)
    rows = steps.values_list("turn").annotate(Count("pk"), *(Sum(name) for name in _TOKENS))
    # A price can depend on a request's size, so this prices the turn's average request.
    return [
        count * model.cost(*(each // count for each in tokens))
        for _, count, *tokens in rows
        if any(tokens)  # Some servers report no usage.
    ]
