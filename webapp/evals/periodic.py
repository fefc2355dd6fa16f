"""Keeps evals going after a restart, and once the team's tasks have left the queue."""

from webapp.evals.models import Eval, State
from webapp.evals.scheduling import advance_team
from webapp.lib.db.prepared import rows_where
from webapp.lib.periodic import every


@every(3)
def advance_evals() -> None:
    for evaluation in rows_where(Eval, state=State.RUNNING):
        advance_team(evaluation.team_id)
