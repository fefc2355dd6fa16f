"""A turn that runs each attempt's new tests on the other attempts' changes, with no model."""

from collections.abc import Collection

from agent_worker.errors import TreadleError
from agent_worker.proof.change import Change
from agent_worker.proof.runs import Run
from agent_worker.workspace.commits import commits_on
from webapp.comparisons.evidence import CrossRun
from webapp.comparisons.judging import judge_all, own_names, worth_a_rerun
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
    source, base, mask = Source(target.repository), target.base_commit, context.masker.mask
    diffs = author.changed_files(), target.changed_files()
    changed = [path for files in diffs for file in files for path in (file.old_path, file.path)]
    names, wanted = own_names(*diffs), {test.check for test in tests}
    due = [x for x in environment.checks if x.applies_to(changed) or mask(x.command) in wanted]
    commands = [mask(each.command) for each in due]
    # The code of both runs here, so it may reach only the hosts that both were allowed.
    hosts = [each for each in target.rules.hosts if each in author.rules.hosts]
    runner = CheckRunner(context, environment, source, hosts)
    source.ensure(base, context.stop)
    with_tests, with_code = (checkpoints.load(each, context.stop) for each in (author, target))
    if not (wanted & set(commands) and with_tests and with_code):
        raise TreadleError("The checks or an attempt have changed since they ran. Run them again.")
    with commits_on(source.mirror, with_code) as git:
        with_tests.unpack_into(git.folder)
        code = Change(git, base, with_code.state.tree).without_its_tests()
        tree = Change(git, base, with_tests.state.tree).tests_laid_over(code)
        remark = f"  # attempt {author.attempt}'s tests on attempt {target.attempt}"

        def run_up_to(needed: Collection[str], remark: str) -> dict[str, Run]:
            """Runs these checks after those before them, which may build for them."""
            last = max(place for place, each in enumerate(commands) if each in needed)
            ran = runner.on_tree(git, tree, due[: last + 1], remark, with_code)
            return {} if runner.script_failed else dict(zip(commands, ran, strict=False))

        runs = run_up_to(wanted, remark)
        doubted = worth_a_rerun(tests, runs, names)
        reruns = run_up_to(doubted, f"{remark}, again") if doubted else {}
    results = judge_all(tests, runs, reruns, names)
    unloaded = [test.name for test in tests if not test.loads_on_base]
    return CrossRun(
        author=author.attempt, target=target.attempt, results=results, not_loading=unloaded
    )
