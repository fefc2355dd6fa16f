"""The kinds of turn, one module each.

A kind is a function that does the turn's work and returns its answer, which may be empty. To add
one, add a value to `Job`, write its module, and list it in `KINDS`.
"""

from collections.abc import Callable

from webapp.threads.models import Job
from webapp.workers.kinds import (
    agent,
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

KINDS: dict[str, Callable[[TurnContext], str]] = {
    Job.AGENT: agent.run,
    Job.COMPACT: compact.run,
    Job.CHECK: check.run,
    Job.PUBLISH: publish.run,
    Job.UPDATE: update.run,
    Job.COMPARE: compare.run,
}


def run(context: TurnContext) -> str:
    """Does the work of the claimed turn, and returns its answer."""
    if context.thread.is_review:
        return review.run(context)
    if context.thread.is_replay:
        return replay.run(context)
    if (
        context.thread.is_trial and context.turn.job != Job.COMPARE
    ):  # A trial has no job of its own.
        return trial.run(context)
    return KINDS[context.turn.job](context)
