"""The usual turn: the agent works on a request, and Treadle checks or publishes the result."""

from agent_worker.errors import TreadleError
from agent_worker.loop import Agent
from webapp.pulls.models import publication_of
from webapp.threads.models import REPAIR
from webapp.workers.publishing import earlier_pull
from webapp.workers.publishing.branch import Branch
from webapp.workers.turn.agent import run_agent
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.uploads import merge_upload


def run(context: TurnContext) -> str:
    branch = Branch(context, publication_of(context.thread))
    if not context.thread.unpicked:  # Attempts stay on one commit, so that they can be compared.
        _merge_new_commits(context, branch)
    earlier_pull.inherit(context, branch)
    merge_upload(context)
    answer = run_agent(context, Agent.run_turn, branch.merge_notices)
    if branch.publication.adds_nothing(context.thread) and not branch.publication.sealed_reason:
        return answer
    # Late, so that a command's first request does not wait for it.
    from webapp.workers.publishing.publish import Publisher

    publisher = Publisher(context, branch, agent_fixes_checks=True)
    if context.thread.can_continue and branch.publishes_automatically():
        publisher.publish()
    else:
        publisher.check()
    return answer


def _merge_new_commits(context: TurnContext, branch: Branch) -> None:
    """Merges what others have pushed, unless the turn has begun or some work is not yet saved."""
    if not branch.is_shared or context.thread.has_unsaved_work:
        return
    if not context.turn.steps.exclude(cause=REPAIR).exists():
        try:
            branch.catch_up()
        except TreadleError as error:
            context.add_notice(f"The turn goes on without a look for new commits. {error}")
