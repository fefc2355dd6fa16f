"""Pauses a turn for a person once it has spent the team's amount since it began or last paused."""

from decimal import Decimal
from operator import add
from typing import NamedTuple, Self

from django.db.models import Sum

from agent_worker.events import Approval
from webapp.accounts.models import Team
from webapp.providers.models import Model
from webapp.threads import record
from webapp.threads.models import PAUSE_KEY, REPAIR, Thread, Turn
from webapp.threads.wording import dollars

CACHED_SHARE = Decimal("0.1")
"""How much of a token one from the cache counts for. Most providers charge about that."""


class Spend(NamedTuple):
    """Sums the columns of some steps."""

    cost: Decimal = Decimal()
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    @classmethod
    def since_last_pause(cls, turn: Turn) -> Self:
        steps = turn.steps.filter(pk__gt=turn.paused_after_step).exclude(cause=REPAIR)
        return cls(**steps.aggregate(**{name: Sum(name, default=0) for name in cls._fields}))

    def plus(self, other: "Spend") -> "Spend":
        return Spend._make(map(add, self, other))


class Paused(Exception):
    """The turn goes on only when a person says so. The message says what it has spent."""


def pause_if_due(spend: Spend, team: Team, model: Model) -> None:
    """Raises Paused at the team's amount in dollars, or in tokens if the model has no prices."""
    discounted = spend.cached_tokens * (1 - CACHED_SHARE)
    tokens = spend.input_tokens + spend.output_tokens
    if model.input_price and model.output_price is not None:
        counted = spend.cost
        if model.cached_price is None:  # Then `cost` has cached tokens at the full price.
            counted -= discounted * model.input_price / 1_000_000
        if 0 < team.pause_dollars <= counted:
            raise Paused(
                f"This turn has spent {dollars(spend.cost)} since it began or last paused. "
                f"The team's turns pause every {dollars(team.pause_dollars)}."
            )
    elif 0 < team.pause_tokens <= tokens - discounted:
        raise Paused(
            f"This turn has used {tokens:,} tokens since it began or last paused. The team's turns "
            f"pause every {team.pause_tokens:,}, counting a cached token as a tenth."
        )


def record_pause(locked: Thread, paused: Paused) -> None:
    """Asks whether to go on. Only a person can end the wait, so the count starts again now."""
    turn = locked.turn
    assert turn is not None
    turn.paused_after_step = turn.steps.latest("pk").pk
    turn.save(update_fields=["paused_after_step"])
    key = f"{PAUSE_KEY}{turn.paused_after_step}"
    record.ask(locked, Approval(key=key, title=str(paused), pause=True))
