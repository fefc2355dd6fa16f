"""The kinds of turn, one module each.

A kind is a function that does the turn's work and returns its answer, which may be empty. The
thread's kind chooses it, and in a task the turn's job does.
"""

from collections.abc import Callable

from webapp.threads.models import Job, ThreadKind
from webapp.workers.kinds import (
    agent,
    case_search,
    check,
    compact,
    compare,
    publish,
    replay,
    review,
    trial,
    update,
)
from webapp.workers.turn.context import TurnContext

Run = Callable[[TurnContext], str]

JOBS: dict[str, Run] = {
    Job.AGENT: agent.run,
    Job.COMPACT: compact.run,
    Job.CHECK: check.run,
    Job.PUBLISH: publish.run,
    Job.UPDATE: update.run,
}
KINDS: dict[str, Run] = {
    ThreadKind.TASK: lambda context: JOBS[context.turn.job](context),
    ThreadKind.REVIEW: review.run,
    ThreadKind.TRIAL: trial.run,
    ThreadKind.COMPARISON: compare.run,
    ThreadKind.CASE_SEARCH: case_search.run,
    ThreadKind.REPLAY: replay.run,
}


def run(context: TurnContext) -> str:
    """Does the work of the claimed turn, and returns its answer."""
    return KINDS[context.thread.kind](context)
