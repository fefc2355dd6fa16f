"""Makes the runs that a change's proof needs, and leaves out those that could tell nothing."""

from collections.abc import Callable, Sequence
from functools import partial

from agent_worker.environment.check_output import NEW_TESTS_REMARK, OLD_TESTS_REMARK, RERUN_REMARK
from agent_worker.environment.checks import Check
from agent_worker.proof.change import Change
from agent_worker.proof.compare import Comparison, Wanted
from agent_worker.proof.runs import Run, Runs
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.commits import Commits
from webapp.workers.publishing.runner import CheckRunner


class Prover:
    """Starts from each check's runs on the change and on the base, and adds to them."""

    def __init__(
        self,
        runner: CheckRunner,
        git: Commits,
        change: Change,
        checks: Sequence[Check],
        runs: Sequence[Runs],
    ) -> None:
        self._runner, self._git, self._change = runner, git, change
        self._checks, self._runs = checks, runs
        self._comparisons = [self._compare(place) for place in range(len(checks))]

    def prove(self, commit: str, saved: Checkpoint | None) -> list[Comparison]:
        self._run_new_tests()
        self._run_old_tests(saved)
        again = partial(self._runner.on_commit, self._git, commit, saved, remark=RERUN_REMARK)
        for place, run in self._run(self._wanting("rerun"), again).items():
            self._runs[place].rerun = run
            self._comparisons[place] = self._compare(place)
        return self._comparisons

    def _run_new_tests(self) -> None:
        change, places = self._change, self._wanting("new_tests")
        if not (places and change.tests):
            return
        if change.has_only_tests:
            self._add_new_tests({place: self._runs[place].change for place in places})
            return
        self._add_new_tests(self._on_base_with_tests(places, frozenset()))
        # A file that cannot be loaded can keep the tests in other files from running.
        places = self._wanting("new_tests")
        reports = (run.report for place in places for run in self._runs[place].new_tests)
        unloaded = {error.file for report in reports if report for error in report.load_errors}
        if frozenset() < (without := frozenset(change.tests) & unloaded) < set(change.tests):
            self._add_new_tests(self._on_base_with_tests(places, without))

    def _on_base_with_tests(self, places: list[int], without: frozenset[str]) -> dict[int, Run]:
        tree = self._change.tests_laid_over(self._change.base_tree, without)
        run = partial(self._runner.on_tree, self._git, tree, remark=NEW_TESTS_REMARK)
        return self._run(places, run)

    def _add_new_tests(self, ran: dict[int, Run]) -> None:
        for place, run in ran.items():
            self._runs[place].new_tests.append(run)
            self._comparisons[place] = self._compare(place)

    def _run_old_tests(self, saved: Checkpoint | None) -> None:
        if not (places := self._wanting("old_tests")):
            return
        if self._change.has_only_tests:
            ran = {place: self._runs[place].base[0] for place in places}
        else:
            tree, runner = self._change.without_its_tests(), self._runner
            run = partial(runner.on_tree, self._git, tree, remark=OLD_TESTS_REMARK, saved=saved)
            ran = self._run(places, run)
        for place, each in ran.items():
            self._runs[place].old_tests = each
            self._comparisons[place] = self._compare(place)

    def _wanting(self, run: Wanted) -> list[int]:
        return [place for place, each in enumerate(self._comparisons) if run in each.wanted]

    def _run(self, places: list[int], run: Callable[[list[Check]], list[Run]]) -> dict[int, Run]:
        """Runs the checks at these places after those before them, which may build for them."""
        if not places:
            return {}
        due = [
            place
            for place in range(max(places) + 1)
            if place in places or self._runs[place].change.outcome != "timed_out"
        ]
        ran = dict(zip(due, run([self._checks[place] for place in due]), strict=True))
        return {place: ran[place] for place in places}

    def _compare(self, place: int) -> Comparison:
        return Comparison(self._checks[place].command, self._runs[place], self._change)
