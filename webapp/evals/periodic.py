"""Keeps evals going after a restart, and once the team's tasks have left the queue."""

from webapp.evals.models import Eval, State
from webapp.evals.scheduling import advance_team
from webapp.lib.periodic import every


@every(3)
def advance_evals() -> None:
    for team in Eval.objects.filter(state=State.RUNNING).values_list("team", flat=True):
        advance_team(team)
