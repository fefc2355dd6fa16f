"""Evals in the home, as its owner. If no other process runs the workers, this one does."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from uuid import UUID

from django.conf import settings

from webapp.accounts.access import current_team
from webapp.accounts.models import User
from webapp.api import evals
from webapp.api.bodies import NewEval
from webapp.cli.backend import EvalAction
from webapp.cli.home import WorkerLock, setting_up
from webapp.evals import actions
from webapp.evals.models import visible_evals
from webapp.evals.report import EvalEstimate, EvalReport, EvalSummary
from webapp.evals.results import report_of, summary_of
from webapp.lib.db.connections import release_connection, retry_on_outage
from webapp.providers.actions import import_from_environment
from webapp.providers.models import Provider
from webapp.workers.process import claims

_ACTIONS = {"stop": actions.stop_eval, "resume": actions.resume_eval, "erase": actions.erase_eval}


class LocalEvals:
    def __init__(self, owner: User, remove_erased_workspaces: Callable[[], None]) -> None:
        self._owner, self._remove_erased_workspaces = owner, remove_erased_workspaces

    def summaries(self, prefix: str = "") -> list[EvalSummary]:
        found = visible_evals(self._owner).filter(pk__startswith=prefix)
        return [summary_of(each) for each in found.order_by("-created_at")]

    def estimate(self, body: NewEval) -> EvalEstimate:
        return evals.estimate(self._owner, body, self._own_provider())

    def start(self, body: NewEval) -> EvalReport:
        return self.report(evals.start(self._owner, body, self._own_provider()).pk)

    def report(self, eval_id: UUID) -> EvalReport:
        return retry_on_outage(lambda: report_of(visible_evals(self._owner).get(pk=eval_id)))

    def act(self, eval_id: UUID, action: EvalAction) -> EvalReport:
        if action == "resume":  # A wrong key may be why it stopped.
            self._own_provider()
        _ACTIONS[action](self._owner, visible_evals(self._owner).get(pk=eval_id))
        if action == "erase":
            self._remove_erased_workspaces()
        return self.report(eval_id)

    @contextmanager
    def working(self) -> Iterator[Callable[[], None]]:
        # Imported late, since they load the workers.
        from webapp.cli.home_watch import team_has_workers
        from webapp.workers.lifecycle import workers_here

        lock = None if settings.CONFIG.redis_url and team_has_workers() else WorkerLock()
        with ExitStack() as workers:

            def work() -> None:
                nonlocal lock
                if lock and lock.acquire(f"treadle eval, process {os.getpid()}"):
                    workers.enter_context(workers_here())
                    lock = None
                release_connection()

            yield work

    def hurry(self) -> None:
        claims.hand_over(at_once=True)

    def _own_provider(self) -> Provider | None:
        with setting_up():
            model = import_from_environment(current_team(self._owner), Provider.Source.COMMAND)
        return model.provider if model else None
