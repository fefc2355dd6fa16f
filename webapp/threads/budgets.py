"""Monthly budgets of a team and of each person. A step counts for whoever spoke last before it."""

from collections.abc import Collection, Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import F, FilteredRelation, Q, QuerySet, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.models import Team
from webapp.lib.db.prepared import prepared
from webapp.providers.models import Model
from webapp.threads.models import Step
from webapp.threads.wording import dollars

STEP_PAYER = Coalesce("payer", "turn__started_by")


class Budgets(NamedTuple):
    """In dollars. None is no limit."""

    team: Decimal | None
    person: Decimal | None

    @property
    def are_set(self) -> bool:
        return self.team is not None or self.person is not None

    def used_up(self, by_team: Decimal, by_person: Decimal) -> str:
        """Says which one has run out, if any has."""
        for whose, limit, spent in (
            ("The team's", self.team, by_team),
            ("The personal", self.person, by_person),
        ):
            if limit is not None and spent >= limit:
                return (
                    f"{whose} monthly budget of {dollars(limit)} is used up. It resets on "
                    "the first of the month (UTC), or an admin can raise it."
                )
        return ""


def budgets_for(team_id: int, user_id: int) -> Budgets:
    return _by_payer(_limits_of_one(team_id, user_id), [(team_id, user_id)])[team_id, user_id]


def budgets_of(payers: Collection[tuple[int, int]]) -> dict[tuple[int, int], Budgets]:
    """Reads the budgets of pairs of team and person, in one query."""
    theirs = Q(memberships__user__in={user for _, user in payers})
    return _by_payer(_limits(Q(pk__in={team for team, _ in payers}), theirs), payers)


@prepared
def _limits_of_one(team: int, user: int) -> QuerySet[Team, tuple[Any, ...]]:
    return _limits(Q(pk=team), Q(memberships__user=user))


def _limits(teams: Q, members: Q) -> QuerySet[Team, tuple[Any, ...]]:
    found = Team.objects.filter(teams).alias(own=FilteredRelation("memberships", condition=members))
    return found.values_list(
        "pk", "monthly_budget", "person_budget", "own__user", "own__monthly_budget"
    )


def _by_payer(
    rows: Iterable[tuple[Any, ...]], payers: Collection[tuple[int, int]]
) -> dict[tuple[int, int], Budgets]:
    usual, own = {}, {}
    for team, of_team, of_person, user, personal in rows:
        usual[team] = Budgets(of_team, of_person)
        if personal is not None:
            own[team, user] = Budgets(of_team, personal)
    return {(team, user): own.get((team, user), usual[team]) for team, user in payers}


def month_start() -> datetime:
    return timezone.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)


def spent_this_month(team: Team) -> dict[int, Decimal]:
    """Returns this month's cost, by the id of each person."""
    # The sum hides the team's index, through which SQLite would walk all its threads ever.
    steps = Step.objects.alias(team=F("turn__thread__team_id") + 0)
    steps = steps.filter(team=team.pk, created_at__gte=month_start())
    return dict(steps.annotate(person=STEP_PAYER).values_list("person").annotate(Sum("cost")))


def why_no_turn(team: Team, user_id: int) -> str:
    """Says which budget is used up. It is empty while the budgets allow a turn."""
    budgets = budgets_for(team.pk, user_id)
    if not budgets.are_set:
        return ""
    spent = spent_this_month(team)
    return budgets.used_up(sum(spent.values(), Decimal()), spent.get(user_id, Decimal()))


def require_funds(team: Team, user_id: int) -> None:
    if reason := why_no_turn(team, user_id):
        raise TreadleError(reason)


def unpriced_models(team: Team) -> list[str]:
    """Names the models that a budget cannot count. A team with no budget has none."""
    general = Budgets(team.monthly_budget, team.person_budget)
    if not (general.are_set or team.memberships.filter(monthly_budget__isnull=False).exists()):
        return []
    offered = Model.objects.filter(provider__team=team, retired=False)
    unpriced = offered.filter(Q(input_price=None) | Q(output_price=None))
    real = unpriced.exclude(provider__source="sample")
    return sorted(set(real.values_list("name", flat=True)))
