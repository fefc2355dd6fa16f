"""Finds an eval's cases. One turn reads the history, and each later one measures a commit."""

from collections.abc import Sequence

from agent_worker.environment.check_output import NEW_TESTS_REMARK
from agent_worker.environment.checks import Check
from agent_worker.errors import TreadleError
from agent_worker.proof.paths import is_test_file
from agent_worker.replay import leaks, trees
from agent_worker.replay.history import Change, read_changes
from agent_worker.replay.scoring import Expected, Reports, expectation, ran_to_its_end, size
from agent_worker.workspace.commits import Commits, commits_on
from webapp.evals.models import Candidate, Eval, Run, Task, Verdict
from webapp.evals.wording import count
from webapp.repos.source import Source
from webapp.threads import record
from webapp.workers.replay.prompt import prompt_for
from webapp.workers.replay.testing import Tester, tester_for
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.setup_cache import ScriptFailed

COMMITS_PER_CASE = 20
MIN_COMMITS, MAX_COMMITS = 100, 1000
MEASURED_PER_CASE, SPARE_MEASURED = 3, 5
MAX_FILES = 100
SUBJECT_CHARACTERS = 90


class _PassedOver(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def search(context: TurnContext) -> None:
    evaluation = Eval.objects.get(search=context.thread)
    pending = evaluation.candidates.filter(verdict=Verdict.PENDING)
    context.mark_running()
    if not evaluation.candidates.exists():
        _read_history(context, evaluation)
    elif candidate := pending.filter(parent=context.thread.base_commit).first():
        _measure(context, evaluation, candidate)


def _read_history(context: TurnContext, evaluation: Eval) -> None:
    source, wanted = Source(evaluation.repository), evaluation.wanted
    context.show_progress("Fetching the repository")
    branch, tip = source.fetch(context.stop).resolve("")
    if not tip:
        raise TreadleError("The repository has no commits.")
    most = min(max(COMMITS_PER_CASE * wanted, MIN_COMMITS), MAX_COMMITS)
    rows, left_to_measure = [], MEASURED_PER_CASE * wanted + SPARE_MEASURED
    with commits_on(source.whole, None) as git:
        for change in read_changes(git.folder, tip, most):
            context.stop.check()
            rows.append(_candidate(context, evaluation, change, _by_its_files(git, change)))
            left_to_measure -= rows[-1].verdict == Verdict.PENDING
            if not left_to_measure:
                break
    with context.lease.writing() as thread:
        Candidate.objects.bulk_create(rows)
        thread.branch = branch
        notice = context.notice(f"Read the latest {count(len(rows), 'commit')} of {branch}.")
        record.add_events(thread, [notice], "branch")


def _candidate(
    context: TurnContext, evaluation: Eval, change: Change, verdict: Verdict
) -> Candidate:
    subject = context.masker.mask(change.subject)[:SUBJECT_CHARACTERS]
    return Candidate(
        eval=evaluation,
        thread=context.thread,
        commit=change.commit,
        parent=change.parent,
        committed_at=change.at,
        verdict=verdict,
        sealed_subject=context.thread.key.seal(subject),
    )


def _by_its_files(git: Commits, change: Change) -> Verdict:
    """Passes over what can be told to be no case without running anything."""
    if not change.parent:
        return Verdict.FIRST
    if change.undoes_another:
        return Verdict.REVERT
    paths = git.differences(change.parent, change.commit)
    if not any(map(is_test_file, paths)):
        return Verdict.NO_TESTS
    if len(paths) > MAX_FILES:
        return Verdict.TOO_LARGE
    if trees.submodule_paths(git, change.parent, change.commit):
        return Verdict.SUBMODULE
    if not paths.keys() - trees.paths_of_tests(paths):
        return Verdict.ONLY_TESTS
    answer = leaks.answer_of(git, change.parent, change.commit)
    return Verdict.REVERT if leaks.is_in_history(answer, git, change.parent) else Verdict.PENDING


def _measure(context: TurnContext, evaluation: Eval, candidate: Candidate) -> None:
    name, models = candidate.commit[:10], list(evaluation.entrants.select_related("provider"))
    context.add_notice(f"Measuring {name}: {context.thread.key.text(candidate.sealed_subject)}")
    try:
        with tester_for(context, None) as tester:
            prompt, candidate.issues = prompt_for(context, tester.git, candidate, models)
            if not prompt:
                raise _PassedOver(Verdict.NO_MESSAGE)
            answer = leaks.answer_of(tester.git, candidate.parent, candidate.commit)
            if leaks.is_in_text(answer, prompt):
                raise _PassedOver(Verdict.ANSWER_GIVEN)
            checks, expected = _expect(tester, candidate)
            with tester.runner.sandbox(None) as sandbox:
                if leaks.is_in_sandbox(answer, sandbox, context.stop):
                    raise _PassedOver(Verdict.ANSWER_INSTALLED)
    except (_PassedOver, ScriptFailed) as why:
        candidate.verdict = why.verdict if isinstance(why, _PassedOver) else Verdict.SETUP_FAILS
        news, models = f"{name} is passed over. {candidate.verdict.label}.", []
    else:
        task = Task(prompt=prompt, checks=checks, expected=expected)
        candidate.sealed_task = context.thread.key.seal(task.model_dump_json())
        candidate.verdict = Verdict.CASE
        candidate.must_fix, candidate.must_keep = size(expected.must_fix), size(expected.must_keep)
        news = (
            f"{name} is a case: {count(candidate.must_fix, 'test')} must go from failing to "
            f"passing, and {candidate.must_keep:,} must keep passing."
        )
    with context.lease.writing() as thread:
        candidate.save()
        Run.objects.bulk_create(Run(case=candidate, model=model) for model in models)
        record.add_events(thread, [context.notice(news)])


def _expect(tester: Tester, candidate: Candidate) -> tuple[list[Check], Expected]:
    """Runs the checks twice on each side, and keeps the tests that behaved alike both times."""
    git, commit = tester.git, candidate.commit
    changed = list(git.differences(candidate.parent, commit))
    checks = [each for each in tester.environment.checks if each.applies_to(changed)]
    if not checks:
        raise _PassedOver(Verdict.NO_CHECKS)
    commands = [each.command for each in checks]
    before = trees.with_tests_of(git, commit, git.tree_of(candidate.parent), commands)

    def after_it(checks: Sequence[Check]) -> Reports:
        return tester.run(git.tree_of(commit), checks, "  # on the change")

    def compare(checks: Sequence[Check], after: Reports) -> Expected:
        return expectation(tester.run(before, checks, NEW_TESTS_REMARK), after)

    after = after_it(checks)
    checks = [c for c in checks if ran_to_its_end(after[c.command])]
    if not checks:
        raise _PassedOver(Verdict.NO_RESULTS)
    if not (first := compare(checks, after)).must_fix:
        raise _PassedOver(Verdict.NOTHING_FIXED)
    expected = first.common_with(compare(checks, after_it(checks)))
    if not expected.must_fix:
        raise _PassedOver(Verdict.FLAKY)
    return [each for each in checks if each.command in expected.commands], expected
