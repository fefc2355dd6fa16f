"""Reads what one attempt's test did on another's change, and whether that is fair to count."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set

from agent_worker.proof.model import ListedTest
from agent_worker.proof.paths import is_test_file
from agent_worker.proof.runs import Run
from agent_worker.workspace.diff import FileDiff
from webapp.comparisons.evidence import Result

_WORD = re.compile(r"[A-Za-z_]\w*")
_DEFINED = re.compile(
    r"\b(?:def|class|function|func|fn|struct|enum|interface|trait) +(?:\([^()\n]*\) *)?(\w+)"
    r"|^(?:export +|pub +)?(?:(?:const|let|var|static|type) +)?(\w+) *(?::[^=\n]*)?=(?!=)"
    r"|\b(?:self|this)\.(_\w+) *=(?!=)",
    re.M,
)
# How languages say that a name, or a way of calling it, does not exist.
_NO_SUCH_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|(?<!'NoneType' object )has no attribute"
    r"|does not have the attribute|unexpected keyword argument|positional arguments?\b"
    r"|is not a (function|constructor)|Cannot find module|does not provide an export"
    r"|NoSuchMethod|NoSuchField|ClassNotFound"
)
_LONGEST_LINE = 300


def own_names(author: Iterable[FileDiff], target: Iterable[FileDiff]) -> set[str]:
    """Returns the names that only the author's change defines, outside its tests."""
    ours, theirs = (
        [file for file in files if not is_test_file(file.path)] for files in (author, target)
    )
    defined = _definitions(_lines(ours, "+")) - _definitions(_lines(ours, "- "))
    return defined - set(_WORD.findall(_lines(theirs, "+ ")))


def worth_a_rerun(
    tests: Sequence[ListedTest], runs: Mapping[str, Run], names: Set[str]
) -> list[str]:
    """Lists the commands in which a test failed, or had no result before the time ran out."""
    failed = {
        each.check for each in tests if judge(each.name, runs.get(each.check), names) == "failed"
    }
    return [each for each in runs if each in failed]


def judge_all(
    tests: Sequence[ListedTest], runs: Mapping[str, Run], reruns: Mapping[str, Run], names: Set[str]
) -> dict[str, Result]:
    """Returns each test's result, given the runs and the reruns by their commands."""
    results: dict[str, Result] = {}
    for test in tests:
        result, again = (judge(test.name, each.get(test.check), names) for each in (runs, reruns))
        if results.get(test.name) != "failed":  # Two checks can run one test.
            results[test.name] = "flaky" if (result, again) == ("failed", "passed") else result
    return results


def judge(test_id: str, run: Run | None, names: Set[str]) -> Result:
    """Returns a test's result. `names` are those that only the test's author defines."""
    if run is None:
        return "not_run"
    case = run.cases.get(test_id)
    if case and case.status != "failed":
        return "passed" if case.status == "passed" else "not_run"
    failure = case or (run.report.load_error_of(test_id) if run.report else None)
    if failure is None:
        # It ended in time on its author's change. A hang must not do better than a failure.
        return "failed" if run.outcome == "timed_out" else "not_run"
    if run.outage:
        return "not_run"
    needed = names & set(_WORD.findall(failure.message))
    if any(name.startswith("_") and not name.endswith("__") for name in needed):
        return "private"
    is_unfair = needed or case is None or _NO_SUCH_NAME.search(failure.message)
    return "incompatible" if is_unfair else "failed"


def _lines(files: Iterable[FileDiff], signs: str) -> str:
    """Joins the lines of the diffs that begin with one of the signs."""
    lines = (line for file in files for line in file.body.decode(errors="replace").split("\n"))
    return "\n".join(line[1:_LONGEST_LINE] for line in lines if line.startswith(tuple(signs)))


def _definitions(source: str) -> set[str]:
    return {name for groups in _DEFINED.findall(source) for name in groups if name}
