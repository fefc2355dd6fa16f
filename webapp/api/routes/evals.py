"""Starts evals, and reports their progress and results."""

from collections.abc import Callable
from uuid import UUID

from ninja import Query, Router, Status
from pydantic import Field

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import User
from webapp.api import bodies, evals, schemas
from webapp.api.paging import Paging, page_of
from webapp.evals import actions
from webapp.evals.models import Eval, visible_evals
from webapp.evals.report import EvalEstimate, EvalReport, EvalSummary
from webapp.evals.results import report_of, summary_of

router = Router(tags=["Evals"])


class EvalFilter(Paging):
    id_prefix: str = Field("", pattern=r"^[0-9a-f-]{0,36}$")


@router.get("/evals", response=schemas.Page[EvalSummary])
def list_evals(request: SignedInRequest, wanted: Query[EvalFilter]) -> schemas.Page[EvalSummary]:
    """Lists evals, newest first."""
    found = visible_evals(request.user).filter(
        team=current_team(request.user), pk__startswith=wanted.id_prefix
    )
    rows, cursor = page_of(found, wanted, "-created_at", "-id")
    return schemas.Page[EvalSummary](items=[summary_of(each) for each in rows], next=cursor)


@router.post("/evals/estimate", response=EvalEstimate)
def estimate_eval(request: SignedInRequest, body: bodies.NewEval) -> EvalEstimate:
    """Says what an eval may cost, or why it would be refused. It starts nothing."""
    return evals.estimate(request.user, body)


@router.post("/evals", response={201: EvalReport})
def create_eval(request: SignedInRequest, body: bodies.NewEval) -> Status[EvalReport]:
    """Starts an eval. A team runs one at a time, so a repeat is refused while it runs."""
    return Status(201, get_eval(request, evals.start(request.user, body).pk))


@router.get("/evals/{uuid:eval_id}", response=EvalReport)
def get_eval(request: SignedInRequest, eval_id: UUID) -> EvalReport:
    """Returns an eval's progress, and its results so far."""
    return report_of(visible_evals(request.user).get(pk=eval_id))


@router.post("/evals/{uuid:eval_id}/stop", response=EvalReport)
def stop_eval(request: SignedInRequest, eval_id: UUID) -> EvalReport:
    return _perform(request, eval_id, actions.stop_eval)


@router.post("/evals/{uuid:eval_id}/resume", response=EvalReport)
def resume_eval(request: SignedInRequest, eval_id: UUID) -> EvalReport:
    """Goes on from where it stopped, at your cost. Runs that were not scored are tried again."""
    return _perform(request, eval_id, actions.resume_eval)


@router.post("/evals/{uuid:eval_id}/erase", response=EvalReport)
def erase_eval(request: SignedInRequest, eval_id: UUID) -> EvalReport:
    """Permanently erases its transcripts, commit messages and test names. Its figures stay."""
    return _perform(request, eval_id, actions.erase_eval)


def _perform(
    request: SignedInRequest, eval_id: UUID, action: Callable[[User, Eval], None]
) -> EvalReport:
    action(request.user, visible_evals(request.user).get(pk=eval_id))
    return get_eval(request, eval_id)
