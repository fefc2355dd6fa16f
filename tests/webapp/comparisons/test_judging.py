import pytest

from agent_worker.proof.model import ListedTest
from agent_worker.proof.runs import Run
from agent_worker.reports.results import Case, LoadError, Report
from agent_worker.workspace.diff import FileDiff
from webapp.comparisons.judging import judge, judge_all, own_names, worth_a_rerun


def diff(path, body):
    return FileDiff(path, path, "modified", "", False, f"@@ -1 +1 @@\n{body}\n".encode())


def run_with(*cases, outcome="failed", errors=(), **more):
    return Run(outcome=outcome, report=Report(cases=cases, load_errors=errors), **more)


def test_own_names_are_those_that_only_the_author_defines():
    author = [
        diff("a.py", "-def total(a):\n+def total(a, b):\n+    rest = 1\n+def _clamp(): pass"),
        diff("b.py", "+LIMIT: int = 5\n+class Shared:\n+        self._cache = {}"),
        diff("c.js", "+export const parse = () => 1\n+function render() {}"),
        diff("d.go", "+func (c *Cart) Sum() int {"),
        diff("tests/test_a.py", "+def test_total():"),
    ]
    target = [diff("other.py", "+class Shared(Base):"), diff("tests/test_b.py", "+parse()")]
    assert own_names(author, target) == {"_clamp", "LIMIT", "_cache", "parse", "render", "Sum"}


@pytest.mark.parametrize(
    ("message", "result"),
    [
        ("AssertionError: 929 != 930", "failed"),
        ("ZeroDivisionError: division by zero", "failed"),
        ("AttributeError: 'NoneType' object has no attribute 'total'", "failed"),
        ("AttributeError: module 'price' has no attribute '_clamp'", "private"),
        ("assert False\n + where False = hasattr(price, '_clamp')", "private"),
        ("assert 'slugify' in dir(text)", "incompatible"),
        ("TypeError: total() got an unexpected keyword argument 'exact'", "incompatible"),
        ("TypeError: cart.sum is not a function", "incompatible"),
    ],
)
def test_a_failure_counts_unless_it_is_about_the_authors_names(message, result):
    run = run_with(Case(id="t", status="failed", message=message))
    assert judge("t", run, {"_clamp", "slugify"}) == result


@pytest.mark.parametrize(
    ("run", "result"),
    [
        (run_with(Case(id="t", status="passed")), "passed"),
        (run_with(Case(id="t", status="skipped"), outcome="ok"), "not_run"),
        (run_with(outcome="ok"), "not_run"),
        (run_with(errors=[LoadError(name="a", prefix="", message="undefined: X")]), "incompatible"),
        (run_with(Case(id="t", status="failed"), outage=True), "not_run"),
        (Run(outcome="timed_out"), "failed"),
        (None, "not_run"),
    ],
)
def test_only_a_reported_pass_is_a_pass_and_a_hang_is_a_failure(run, result):
    assert judge("t", run, set()) == result


def test_a_failure_is_run_again_and_is_flaky_only_if_it_then_passes():
    def ran(**statuses):
        return run_with(*(Case(id=name, status=each) for name, each in statuses.items()))

    checks = {"a": "unit", "b": "unit", "c": "unit", "d": "unit", "e": "slow", "f": "sound"}
    tests = [ListedTest(name=name, check=check) for name, check in checks.items()]
    runs = {
        "unit": ran(a="failed", b="failed", c="failed", d="passed"),
        "slow": Run(outcome="timed_out"),
        "sound": ran(f="passed", other="failed"),
    }
    assert worth_a_rerun(tests, runs, set()) == ["unit", "slow"]
    for again, result in [(ran(e="passed"), "flaky"), (runs["slow"], "failed")]:
        assert judge_all(tests, runs, {"slow": again}, set())["e"] == result
    results = judge_all(tests, runs, {"unit": ran(a="passed", b="failed", d="failed")}, set())
    assert " ".join(results.values()) == "flaky failed failed passed failed passed"
