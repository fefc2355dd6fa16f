"""Decides what a check's runs amount to, and whether the agent is to fix it."""

from collections.abc import Callable

from agent_worker.environment.check_output import BLIND, any_passed, has_new_failures
from agent_worker.environment.checks import Check, CheckResult
from agent_worker.proof.compare import Comparison
from agent_worker.proof.exits import ends_as_on_the_base, why_not_shared
from agent_worker.proof.runs import Run
from webapp.environments.effective import Effective

_NOTHING_PASSED = "none of its tests passed"


class Judge:
    def __init__(self, environment: Effective, mask: Callable[[str], str]) -> None:
        self._is_automatic, self._mask = environment.is_automatic, mask
        trial = environment.report.proof if environment.report else None
        self._in_trial = {each.command: each.verdict for each in trial.checks} if trial else {}
        """Each check's verdict on the default branch, from when the setup was tried."""

    def trusted(self, check: Check, run: Run) -> Run:
        """Drops the results of tests that do not see the sources, and so prove nothing of them."""
        is_blind = self._is_blind(check.command, run)
        return run.model_copy(update={"report": None}) if is_blind else run

    def cannot_be_compared(self, check: Check, run: Run) -> bool:
        return self._is_blind(check.command, run) or self._is_known_to_be_slow(check.command, run)

    def result_of(self, comparison: Comparison) -> CheckResult:
        result = self._result_of(comparison)
        # As when a database is missing, so that every test fails on both sides or is skipped.
        if not result.failed and _nothing_passed(comparison):
            result.outcome, result.reason = "not_started", result.reason or _NOTHING_PASSED
        return result

    def _result_of(self, comparison: Comparison) -> CheckResult:
        runs, run = comparison.runs, _deciding_run(comparison)
        result = CheckResult(
            command=self._mask(comparison.command),
            outcome=run.outcome,
            exit_code=run.exit_code,
            tail=run.tail,
        )
        # What an admin saved is not called untested on a guess from its output.
        if self._is_automatic:
            result.reason = run.why_not_started
        if run.outcome == "ok":
            if self._is_blind(comparison.command, run):
                result.reason = result.reason or BLIND
            if result.reason:
                result.outcome = "not_started"
            elif comparison.faults:
                result.outcome, result.detail = "failed", "tests fail although the command passes"
            return result
        if on_base := next((each for each in runs.base if each.outcome != "ok"), None):
            result.base_fails, result.base_tail = True, self._mask(on_base.tail)
            result.base_started = not on_base.why_not_started
        got_worse = comparison.rows["broken"] or _ran_and_got_worse(result)
        if result.reason and not result.base_started and not got_worse:
            result.outcome = "not_started"
        elif run.outcome == "failed" and run.has_failed_tests and not comparison.faults:
            result.detail = why_not_shared(comparison, run)
            result.already_failing = not result.detail
        return result

    def goes_back(self, result: CheckResult, comparison: Comparison) -> bool:
        """Says whether a failure goes back. In an automatic environment it must be a new one."""
        runs = comparison.runs
        if not (result.failed and self._is_automatic):
            return result.failed
        if not result.base_fails:
            return not self._is_known_to_be_slow(comparison.command, runs.change)
        base = runs.base[0]
        if comparison.faults and base.cases:
            return True
        if runs.change.other_fault and not base.other_fault:
            return True
        if runs.change.is_complete and base.is_complete and not ends_as_on_the_base(runs):
            return True
        no_longer_starts = bool(result.reason) and result.base_started
        return no_longer_starts or has_new_failures(result.tail, result.base_tail)

    def _is_blind(self, command: str, run: Run) -> bool:
        return run.outcome == "ok" and self._in_trial.get(self._mask(command)) == "blind"

    def _is_known_to_be_slow(self, command: str, run: Run) -> bool:
        """Says whether the check timed out as on the default branch, so that the base would too."""
        return run.outcome == "timed_out" and self._in_trial.get(self._mask(command)) == "slow"


def _deciding_run(comparison: Comparison) -> Run:
    """Picks the run that counts. A flaky test is excused only if it has passed on the base."""
    first, rerun = comparison.runs.change, comparison.runs.rerun
    if rerun is None:
        return first
    if comparison.faults or _is_half_fixed(comparison):
        return rerun if first.outcome == "ok" and rerun.outcome == "failed" else first
    has_passed = rerun.outcome == "ok" and first.cases.keys() <= rerun.cases.keys()
    return rerun if has_passed and first.outcome != "ok" and comparison.rows["flaky"] else first


def _nothing_passed(comparison: Comparison) -> bool:
    """Says whether tests have results on the change, and none of them is a pass."""
    runs = (comparison.runs.change, comparison.runs.rerun)
    statuses = {case.status for run in runs if run for case in run.cases.values()}
    return bool(statuses) and "passed" not in statuses


def _is_half_fixed(comparison: Comparison) -> bool:
    """Says whether a test that always failed on the base now fails only sometimes."""
    return any(
        {run.status_of(test.name) for run in comparison.runs.base} == {"failed"}
        for test in comparison.rows["flaky"]
    )


def _ran_and_got_worse(result: CheckResult) -> bool:
    """Says whether, of a suite that starts only in part, that part has a new failure."""
    return any_passed(result.tail) and has_new_failures(result.tail, result.base_tail)
