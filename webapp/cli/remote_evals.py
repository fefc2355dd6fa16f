"""Evals on a server, through its API."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from uuid import UUID

from webapp.api.bodies import NewEval
from webapp.api.schemas import Page
from webapp.cli.backend import EvalAction
from webapp.cli.connection import Connection
from webapp.evals.report import EvalEstimate, EvalReport, EvalSummary


class RemoteEvals:
    def __init__(self, connection: Connection) -> None:
        self._server = connection

    def summaries(self, prefix: str = "") -> list[EvalSummary]:
        """Lists the latest 200."""
        return self._server.get(Page[EvalSummary], "evals", id_prefix=prefix, limit=200).items

    def estimate(self, body: NewEval) -> EvalEstimate:
        return self._server.post(EvalEstimate, "evals/estimate", body)

    def start(self, body: NewEval) -> EvalReport:
        return self._server.post(EvalReport, "evals", body)

    def report(self, eval_id: UUID) -> EvalReport:
        return self._server.get(EvalReport, f"evals/{eval_id}")

    def act(self, eval_id: UUID, action: EvalAction) -> EvalReport:
        return self._server.post(EvalReport, f"evals/{eval_id}/{action}")

    def working(self) -> AbstractContextManager[Callable[[], None]]:
        return nullcontext(lambda: None)

    def hurry(self) -> None:
        """Does nothing, since no work runs in this process."""
