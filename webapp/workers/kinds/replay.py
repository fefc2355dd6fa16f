"""A turn of an eval: one model works on a case, and is scored."""

from contextlib import closing

from webapp.workers.replay.run import work_and_score
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.workspace import replay_source


def run(context: TurnContext) -> str:
    with closing(replay_source(context)):
        return work_and_score(context)
