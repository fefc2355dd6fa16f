"""Records the results of unittest's runner, which Django's `manage.py test` uses too."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from functools import partial, wraps
from traceback import format_exception_only
from typing import Any

STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def attach(module: Any, watcher: Any) -> None:
    run_tests = module.TextTestRunner.run

    @wraps(run_tests)
    def run_and_record(self: Any, test: Any) -> Any:
        run = watcher.begin()
        if run is None:
            return run_tests(self, test)
        recorder, make_result, ending = Recorder(run), self._makeResult, "early"
        self._makeResult = lambda: recorder.listen_to(make_result())
        self.failfast = self.failfast and not run.keep_going
        try:
            result = run_tests(self, test)
            if recorder.can_tell_all and not getattr(result, "shouldStop", False):
                ending = "whole"
            return result
        finally:
            self._makeResult = make_result
            run.end(ending)

    module.TextTestRunner.run = run_and_record


class Recorder:
    def __init__(self, run: Any) -> None:
        self.can_tell_all = True
        self._run = run
        self._status = self._message = ""
        self._subtests: list[str] = []

    def listen_to(self, result: Any) -> Any:
        listeners = {name: partial(self._add, status) for name, status in STATUSES.items()}
        listeners.update(addSubTest=partial(self._add_subtest), stopTest=partial(self._stop))
        for name, listener in listeners.items():
            with suppress(AttributeError):
                setattr(result, name, partial(self._hear, getattr(result, name), listener))
        return result

    def _hear(self, method: Any, listener: Any, *arguments: Any, **options: Any) -> Any:
        try:
            listener(*arguments, *options.values())
        except Exception:
            self.can_tell_all = False
        return method(*arguments, **options)

    def _add(self, status: str, test: Any, detail: Any = None) -> None:
        kind = type(test).__name__
        message = _describe(detail) if status == "failed" else ""
        if kind == "_FailedTest":
            self._not_imported(test._testMethodName, message)
        elif kind == "_ErrorHolder":
            self._around_tests(test.description, status, message)
        elif self._status != "failed":
            self._status, self._message = status, message

    def _add_subtest(self, test: Any, subtest: Any, error: Any) -> None:
        if error is not None:
            self._subtests.append(subtest._subDescription())
            self._add("failed", test, error)
        elif self._status != "failed":
            self._status = "passed"

    def _stop(self, test: Any) -> None:
        if self._status:
            self._run.case(*_locate(test), self._status, self._message, subtests=self._subtests)
        self._status, self._message, self._subtests = "", "", []

    def _not_imported(self, module: str, message: str) -> None:
        """Finds the module's file in the traceback, which is all that the loader keeps."""
        path = re.escape(module.replace(".", "/"))
        found = re.search(rf'File "([^"]*/{path})(\.py|/__init__\.py)"', message)
        cause = message.rstrip().rpartition("\n")[2]
        if found is None:
            self.can_tell_all = False
            self._run.load_error(module, f"{module}::", "", cause)
        else:
            file = found[1] + found[2]
            prefix = f"{file}::" if found[2] == ".py" else f"{found[1]}/"
            self._run.load_error(file, prefix, file, cause)

    def _around_tests(self, description: str, status: str, message: str) -> None:
        """Records a step such as `setUpClass (tests.test_a.Sums)` that failed or skipped."""
        step, _, owner = description.rstrip(")").partition(" (")
        module, _, name = owner.rpartition(".") if step.endswith("Class") else (owner, "", "")
        file = sys.modules[module].__file__
        scope = f"{file}::{name}" if name else file
        if status == "failed" and step.startswith("setUp"):
            self._run.load_error(scope, f"{scope}::", file, message)
        else:
            self._run.case(f"{scope}::{step}", file, status, message)


def _locate(test: Any) -> tuple[str, str]:
    """Returns an id like pytest's, and the test's file."""
    name, module = test.id(), type(test).__module__
    if module == "unittest.loader":  # It stands for a module that skipped itself.
        return test._testMethodName, ""
    file = getattr(sys.modules.get(module), "__file__", "")
    if not (file and name.startswith(f"{module}.")):
        return name, ""
    return f"{file}::{name[len(module) + 1 :].replace('.', '::', 1)}", file


def _describe(error: Any) -> str:
    return "".join(format_exception_only(*error[:2])) if error else "It was expected to fail."
