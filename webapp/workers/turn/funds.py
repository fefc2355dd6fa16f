"""Stops a turn at its next request once a monthly budget has run out."""

import time
from datetime import datetime
from decimal import Decimal

from django.db.models import Max, Q, Sum
from django.db.models.lookups import Exact

from agent_worker.limits import LimitReached
from webapp.lib.db.connections import release_connection
from webapp.threads.budgets import STEP_PAYER, month_start
from webapp.threads.models import Step
from webapp.workers.turn.lease import Lease

# PostgreSQL can commit a step after one with a higher id, which only a full count then finds.
RECOUNT_SECONDS = 60


class OutOfFunds(LimitReached):
    """A monthly budget is used up, as opposed to a limit of the turn's own."""


class Funds:
    """Counts the month once, and then only the steps that are new since it last looked."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._start_over(month_start())

    def check(self) -> None:
        """Raises OutOfFunds if a budget is used up. It takes one query, or none if unlimited."""
        budgets = self._lease.budgets[self._lease.payer_id]
        if not budgets.are_set:
            return
        month = month_start()
        is_old = time.monotonic() - self._counted_at > RECOUNT_SECONDS
        if is_old or month != self._month or self._payer != self._lease.payer_id:
            self._start_over(month)
        self._count_new_steps()
        if reason := budgets.used_up(self._by_team, self._by_person):
            raise OutOfFunds(f"{reason} This turn's work is kept, and a new one goes on from here.")

    def _start_over(self, month: datetime) -> None:
        self._month, self._counted_at, self._last_step = month, time.monotonic(), 0
        self._payer = self._lease.payer_id
        self._by_team = self._by_person = Decimal()

    def _count_new_steps(self) -> None:
        # The team is picked out inside the sums, so that the only way in is the range of new rows.
        ours = Q(turn__thread__team=self._lease.thread.team_id)
        own = ours & Q(Exact(STEP_PAYER, self._payer))
        new = Q(pk__gt=self._last_step) if self._last_step else Q(created_at__gte=self._month)
        found = Step.objects.filter(new).aggregate(
            by_team=Sum("cost", filter=ours), by_person=Sum("cost", filter=own), last=Max("pk")
        )
        release_connection()
        self._by_team += found["by_team"] or 0
        self._by_person += found["by_person"] or 0
        self._last_step = found["last"] or self._last_step
