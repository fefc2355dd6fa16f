"""Holds each of a turn's requests to its time, its funds, zero data retention and rate limits."""

import time
from collections.abc import Sequence

from agent_worker.history.window import RequestConfig
from agent_worker.limits import Budget
from agent_worker.model.client import RequestGuard
from webapp.repos.models import McpServer
from webapp.workers.turn import rate_limit
from webapp.workers.turn.funds import Funds
from webapp.workers.turn.lease import Lease
from webapp.workers.turn.zdr import ZdrPolicy


class TurnGuard(RequestGuard):
    def __init__(self, lease: Lease, servers: Sequence[McpServer] = ()) -> None:
        self.zdr = ZdrPolicy(lease, servers)
        self._lease = lease
        self._provider = lease.thread.model.provider
        self._funds = Funds(lease)
        self._may_be_busy = True

    def before_request(self, config: RequestConfig) -> float:
        self.zdr.check_request(config.tools)
        self.while_waiting()
        # The lease's heartbeat polls for other turns' rate limits, which saves each step a query.
        if self._may_be_busy or self._lease.provider_is_busy:
            seconds = rate_limit.seconds_to_wait(self._provider)
            self._may_be_busy = seconds > 0
            if self._may_be_busy:
                return seconds
        self.check_funds()
        return 0

    def check_funds(self) -> None:
        """Raises LimitReached once a monthly budget is used up."""
        if not self._provider.scripted:
            self._funds.check()

    def while_waiting(self) -> None:
        """Raises LimitReached once the turn has worked for as long as its team allows."""
        lease = self._lease
        worked = lease.turn.worked_seconds + time.monotonic() - lease.began
        Budget(max_minutes=lease.thread.team.max_minutes, seconds=worked).check()

    def provider_busy(self, seconds: float) -> None:
        self._may_be_busy = True
        rate_limit.mark_busy(self._provider, seconds)
