"""A turn of an eval: one step in its search for cases."""

from contextlib import closing

from webapp.workers.replay.search import search
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.workspace import replay_source


def run(context: TurnContext) -> str:
    with closing(replay_source(context)):
        search(context)
    return ""
