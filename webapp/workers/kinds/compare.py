"""A turn that runs each attempt's new tests on the other attempts' changes, with no model."""

from agent_worker.errors import TreadleError
from agent_worker.proof.change import Change
from agent_worker.workspace.commits import commits_on
from webapp.comparisons.evidence import CrossRun, Result
from webapp.comparisons.judging import judge, own_names
from webapp.comparisons.measuring import pairs_among, proof_of
from webapp.comparisons.models import Comparison
from webapp.repos.source import Source
from webapp.threads.environment import task_environment
from webapp.threads.live import announce
from webapp.threads.models import Thread
from webapp.workers.publishing.runner import CheckRunner
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace import checkpoints


def run(context: TurnContext) -> str:
    """Makes the cross-runs that are still missing. One that fails does not keep the others back."""
    found = Comparison.objects.filter(runner=context.thread, race__comparing=True)
    if (comparison := found.first()) is None:
        return ""
    context.mark_running()
    results, failure = comparison.results, None
    done = {(each.author, each.target) for each in results.runs}
    for author, target in pairs_among(list(comparison.race.attempts.order_by("attempt"))):
        if (author.attempt, target.attempt) in done:
            continue
        context.stop.check()
        try:
            results.runs.append(_cross_run(context, author, target))
        except TreadleError as error:
            failure = failure or error
            continue
        with context.lease.writing():
            comparison.store(results)
            announce.thread_changed(comparison.thread)
    if failure:
        raise failure
    return ""


def _cross_run(context: TurnContext, author: Thread, target: Thread) -> CrossRun:
    """Runs the author's test files on the target's change, in place of the target's own."""
    proof, environment = proof_of(author), task_environment(target)
    tests = proof.proving.tests if proof else []
    commands = {test.check for test in tests}
    checks = [each for each in environment.checks if context.masker.mask(each.command) in commands]
    source, base = Source(target.repository), target.base_commit
    # The code of both runs here, so it may reach only the hosts that both were allowed.
    hosts = [each for each in target.rules.hosts if each in author.rules.hosts]
    runner = CheckRunner(context, environment, source, hosts)
    source.ensure(base, context.stop)
    with_tests, with_code = (checkpoints.load(each, context.stop) for each in (author, target))
    if not (checks and with_tests and with_code):
        raise TreadleError("The checks or an attempt have changed since they ran. Run them again.")
    with commits_on(source.mirror, with_code) as git:
        with_tests.unpack_into(git.folder)
        code = Change(git, base, with_code.state.tree).without_its_tests()
        tree = Change(git, base, with_tests.state.tree).tests_laid_over(code)
        remark = f"  # attempt {author.attempt}'s tests on attempt {target.attempt}"
        runs = runner.on_tree(git, tree, checks, remark, with_code)
    names = own_names(author.changed_files(), target.changed_files())
    by_command = {context.masker.mask(c.command): ran for c, ran in zip(checks, runs, strict=True)}
    results: dict[str, Result] = {}
    for test in tests:
        if results.get(test.name) != "failed":  # Two checks can run one test.
            ran = None if runner.script_failed else by_command.get(test.check)
            results[test.name] = judge(test.name, ran, names)
    return CrossRun(author=author.attempt, target=target.attempt, results=results)
