"""Has a model work on a case, and scores what it leaves with the tests that it was not shown."""

import time

from django.db.models import F

from agent_worker.answers.reminders import NoAnswer
from agent_worker.environment.check_output import RERUN_REMARK
from agent_worker.errors import TreadleError
from agent_worker.limits import LimitReached
from agent_worker.loop import Agent
from agent_worker.replay.scoring import Score, ran_to_its_end, score, size
from agent_worker.replay.trees import with_tests_of
from agent_worker.workspace.parts import name_some
from webapp.evals.models import SCORED, Result, Run, Task
from webapp.evals.wording import count
from webapp.threads import record
from webapp.threads.models import Verdict
from webapp.workers.replay.testing import Tester, tester_for
from webapp.workers.turn.agent import run_agent
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.funds import OutOfFunds
from webapp.workers.turn.spending import Paused
from webapp.workers.workspace import checkpoints
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.names import workspace_name


def work_and_score(context: TurnContext) -> str:
    """Returns the agent's answer. Whatever it raises is not the model's failure to solve."""
    run = Run.objects.select_related("case__thread").get(thread=context.thread)
    answer = "" if run.agent_done else _work(context, run)
    if run.result not in SCORED:
        _score(context, run)
    get_backend().remove(workspace_name(context.thread.pk, context.thread.workspace))
    return answer


def _work(context: TurnContext, run: Run) -> str:
    row = Run.objects.filter(pk=run.pk)

    def timed(agent: Agent) -> str:
        began = time.monotonic()
        try:
            return agent.run_turn()
        finally:
            with context.lease.writing():
                row.update(seconds=F("seconds") + time.monotonic() - began)

    answer, gave_up = "", False
    try:
        answer = run_agent(context, timed)
    except OutOfFunds:
        raise
    except (LimitReached, NoAnswer, Paused) as ending:  # Nobody is there to end a pause.
        if context.lease.provider_is_busy or not context.turn.steps.exists():
            raise TreadleError(f"The provider kept the model from working. {ending}") from None
        context.add_notice(f"{ending} The eval scores what there is now.")
        gave_up = True
    with context.lease.writing() as thread:
        if thread.unsaved_calls:
            raise TreadleError("The agent's latest work could not be recorded.")
        row.update(agent_done=True, gave_up=gave_up)
    return answer


def _score(context: TurnContext, run: Run) -> None:
    context.mark_running()
    case, task = run.case, run.case.task
    work = checkpoints.load(context.thread, context.stop)
    with tester_for(context, work) as tester:
        files = work.state.tree if work else tester.git.tree_of(case.parent)
        tree = with_tests_of(tester.git, case.commit, files, [c.command for c in task.checks])
        reports = tester.run(tree, task.checks, "  # with the tests that were not shown")
        result = score(task.expected, reports)
        if result.broken and not result.unfixed:
            again = tester.run(tree, task.checks, RERUN_REMARK)
            result = score(task.expected, reports, again)
        if result.broken or (result.unfixed and not all(map(ran_to_its_end, reports.values()))):
            _rule_out_the_environment(tester, case.commit, task, result)
    with context.lease.writing() as thread:
        Run.objects.filter(pk=run.pk).update(
            result=Result.SOLVED if result.solved else Result.UNSOLVED,
            fixed=size(task.expected.must_fix) - len(result.unfixed),
            broken=len(result.broken),
        )
        # So that its page does not read "Done" unless it is solved.
        thread.verdict = Verdict.PASSED if result.solved else Verdict.FAILED
        thread.checked_tree = thread.checkpoint.tree if thread.checkpoint else ""
        record.add_events(thread, [context.notice(_in_words(result))], "verdict", "checked_tree")


def _rule_out_the_environment(tester: Tester, commit: str, task: Task, result: Score) -> None:
    """Raises TreadleError if the real change now fails the same tests, as with a service down."""
    reports = tester.run(tester.git.tree_of(commit), task.checks, "  # on the real change")
    real = score(task.expected, reports)
    if {*result.unfixed, *result.broken} <= {*real.unfixed, *real.broken}:
        raise TreadleError("The tests that fail now fail with the real change too.")


def _in_words(result: Score) -> str:
    if result.solved:
        return "Solved. All the tests that had to pass do."
    parts = ["Not solved."]
    for what, tests in (("Still failing", result.unfixed), ("Broken", result.broken)):
        if tests:
            parts.append(f"{what}, {count(len(tests), 'test')}: {name_some(tests)}.")
    return " ".join(parts)
