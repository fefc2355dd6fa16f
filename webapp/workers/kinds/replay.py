"""A turn of an eval: a step in its search for cases, or one model's run on a case."""

from contextlib import closing

from webapp.workers.replay.run import work_and_score
from webapp.workers.replay.search import search
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.workspace import replay_source


def run(context: TurnContext) -> str:
    with closing(replay_source(context)):
        if not context.thread.is_trial:
            return work_and_score(context)
        search(context)
        return ""
