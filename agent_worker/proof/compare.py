"""Sorts one check's tests into the rows of a proof. It claims only what the runs show."""

from collections import defaultdict
from typing import Literal

from agent_worker.proof.change import Change
from agent_worker.proof.model import ListedTest, RowName
from agent_worker.proof.paths import is_test_file
from agent_worker.proof.runs import Run, Runs
from agent_worker.reports.results import Case, LoadError

MESSAGE_CHARACTERS = 500
Wanted = Literal["new_tests", "old_tests", "rerun"]
_NO_RUN = Run(outcome="interrupted")


class Comparison:
    def __init__(self, command: str, runs: Runs, change: Change) -> None:
        self.command, self.runs, self.change = command, runs, change
        self.rows: dict[RowName, list[ListedTest]] = defaultdict(list)
        self.wanted: set[Wanted] = set()
        """The further runs that could tell something."""
        self.new_and_flaky: list[ListedTest] = []
        self.only_edited = 0
        self._base = runs.base[0] if runs.base else _NO_RUN
        self._passed_once = False
        """A new test has been seen to pass in only one run."""
        for case in runs.change.cases.values():
            self._place(case)
        self._place_absent()
        if self._passed_once or self.faults or self.rows["fixed"]:
            self.wanted.add("rerun")
        if not runs.change.cases or runs.change.outcome == "timed_out":
            self.wanted.discard("rerun")

    @property
    def faults(self) -> list[ListedTest]:
        """Lists the failures that the base does not share."""
        return [*self.rows["broken"], *self.rows["failing"], *self.new_and_flaky]

    def _place(self, case: Case) -> None:
        case = case if case.file else case.model_copy(update={"file": self._file_of(case)})
        before = self._base.status_of(case.id)
        is_new = before == "skipped" or (not before and self._is_new(case))
        edit = "" if is_new else self.change.edit_of(case.id, case.file)
        if case.status != "skipped":
            if edit:
                self._add("altered", case, _with_past(edit, before))
                if before != "failed":
                    self.only_edited += 1
            self._place_result(case, before, is_new=is_new, is_edited=bool(edit))
        elif before in ("passed", "failed"):
            self._add("altered", case, _with_past("skipped", before))
        elif is_new and not before:
            self._add("unmeasured", case, "new, and skipped")

    def _place_result(self, case: Case, before: str, *, is_new: bool, is_edited: bool) -> None:
        if _flips(case.id, self.runs.change, self.runs.rerun):
            self._add_flaky(case, is_new=is_new)
        elif _flips(case.id, *self.runs.base):
            self._add("flaky", case, f"on the base; it {case.status} with the change")
            if case.status == "failed":
                self.wanted.add("rerun")
        elif case.status == "failed":
            self._place_failure(case, is_new=is_new)
        elif is_new:
            self._place_new(case)
        elif before == "failed" or (not before and self._load_error(self._base, case)):
            if not is_edited:
                self._place_fix(case)
        elif not before:
            self._add("unmeasured", case, "the base gave no result for it")
        elif not is_edited:
            self._place_still_passing(case)

    def _place_still_passing(self, case: Case) -> None:
        """Finds a broken test that an updated snapshot or expected value keeps passing."""
        if self.runs.old_tests is None:
            if self.change.rewrites_fixtures:
                self.wanted.add("old_tests")
        elif self.runs.old_tests.status_of(case.id) == "failed":
            self._add("altered", case, "it now passes only with the change's test files")
            self.only_edited += 1

    def _add_flaky(self, case: Case, *, is_new: bool) -> None:
        assert self.runs.rerun
        message = case.message or self.runs.rerun.cases[case.id].message
        note = "new; it passed one of two runs" if is_new else ""
        self._add("flaky", case.model_copy(update={"message": message}), note)
        if is_new:
            self.new_and_flaky.append(self.rows["flaky"][-1])

    def _place_failure(self, case: Case, *, is_new: bool) -> None:
        before = self._base.cases.get(case.id)
        if before is None or is_new:
            self._add("failing", case, "new" if is_new else "the base gave no result for it")
        elif before.status == "passed":
            self._add("broken", case)
        elif set(case.failed_subtests) - set(before.failed_subtests):
            self._add("broken", case, "a subtest fails that did not on the base")
        else:
            self._add("already_failing", case)

    def _place_new(self, case: Case) -> None:
        others = (run for run in self.runs.new_tests if run is not self.runs.change)
        if not any(run.status_of(case.id) == "passed" for run in others):
            self._passed_once = True
        telling = (
            run
            for run in self.runs.new_tests
            if run.status_of(case.id) == "passed"
            or (not run.outage and (case.id in run.cases or self._load_error(run, case)))
        )
        if case.file in self.change.paths and not is_test_file(case.file):
            self._add("unmeasured", case, "new, in a source file, so it cannot run on the base")
        elif (run := next(telling, None)) is None:
            self.wanted.add("new_tests")
            self._add("unmeasured", case, "new, and it gave no result on the base")
        elif case.id not in run.cases:
            self._add("proving", case, "it does not load without the change", loads_on_base=False)
        elif run.status_of(case.id) == "skipped":
            self._add("unmeasured", case, "new, and skipped without the change")
        else:
            self._add("proving" if run.status_of(case.id) == "failed" else "not_proving", case)

    def _place_fix(self, case: Case) -> None:
        """Calls a test fixed only if the change's code, and not its test files, makes it pass."""
        with_new = self.runs.new_tests[0].status_of(case.id) if self.runs.new_tests else ""
        with_old = (self.runs.old_tests or _NO_RUN).status_of(case.id)
        only_adds = not self.change.touches_fixtures
        if self.change.changes_submodule_of(case.file):
            self._add("unmeasured", case, "failed before; it may have been edited in its submodule")
        elif with_new == "passed":
            self._add("altered", case, "failed before; the change's test files alone make it pass")
        elif not self.change.tests or with_old == "passed" or (only_adds and with_new == "failed"):
            self._add("fixed", case)
        elif with_old:
            self._add("altered", case, "failed before; it passes only with the change's test files")
        else:
            self.wanted.add("old_tests")
            self._add("unmeasured", case, "failed before; no result with the base's test files")

    def _place_absent(self) -> None:
        """Places the base's tests that have no result now, and what could not be loaded."""
        now, explained = self.runs.change, set()
        for case in self._base.cases.values():
            if case.id in now.cases:
                continue
            case = case.model_copy(update={"file": self._file_of(case), "message": ""})
            is_deleted = self.change.deletes(case.file)
            error = None if is_deleted else self._load_error(now, case)
            if error and case.status == "passed":
                explained.add(error.name)
                case = case.model_copy(update={"message": error.message})
                self._add("broken", case, "it can no longer be imported or compiled")
            elif is_deleted or _lacks(now, case.id):
                how = "removed" if case.file in self.change.paths else "no longer run"
                self._add("altered", case, _with_past(how, case.status))
            else:
                self._add("missing", case)
        known = {error.name for error in _load_errors(self._base)}
        for error in (each for each in _load_errors(now) if each.name not in explained):
            case = Case(id=error.name, status="failed", file=error.file, message=error.message)
            row: RowName = "already_failing" if error.name in known else "failing"
            self._add(row, case, "it cannot be loaded, so its tests did not run")

    def _file_of(self, case: Case) -> str:
        return case.file or self.change.file_of(case.id)

    def _is_new(self, case: Case) -> bool:
        return _lacks(self._base, case.id) or self.change.defines(case.id, case.file)

    def _load_error(self, run: Run, case: Case) -> LoadError | None:
        """Returns the error in a test's own file or package, and not one that only stopped it."""
        for error in _load_errors(run):
            is_own_file = bool(case.file) and error.file == case.file
            is_anothers = bool(error.file) and error.file in self.change.tests
            is_own_package = bool(error.prefix) and case.id.startswith(error.prefix)
            if is_own_file or (is_own_package and not is_anothers):
                return error
        return None

    def _add(self, row: RowName, case: Case, note: str = "", *, loads_on_base: bool = True) -> None:
        listed = ListedTest(name=case.id, file=case.file, check=self.command, note=note)
        listed.message, listed.loads_on_base = case.message[:MESSAGE_CHARACTERS], loads_on_base
        self.rows[row].append(listed)


def _load_errors(run: Run) -> tuple[LoadError, ...]:
    return run.report.load_errors if run.report else ()


def _lacks(run: Run, test_id: str) -> bool:
    """Says whether a run shows that a test without a result does not exist."""
    report = run.report
    ended = run.outcome in ("ok", "failed")
    return bool(ended and report and not report.cut_short and not report.load_error_of(test_id))


def _flips(test_id: str, *runs: Run | None) -> bool:
    return {run.status_of(test_id) for run in runs if run} == {"passed", "failed"}


def _with_past(how: str, before: str) -> str:
    return f"{how}; it failed before" if before == "failed" else how
