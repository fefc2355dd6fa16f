import pytest

from agent_worker.replay.scoring import Expected, expectation, score
from agent_worker.replay.statistics import is_significant, sign_test, wilson_interval
from agent_worker.reports.results import Case, LoadError, Report


def reports(*load_errors, **statuses):
    cases = [Case(id=name, status=status) for name, status in statuses.items()]
    errors = [LoadError(name=each, prefix=each) for each in load_errors]
    return {"test": Report(cases=cases, load_errors=errors)}


def test_only_tests_that_behave_alike_twice_are_expected():
    before = reports("new", fixed="failed", kept="passed", red="failed", flaky="failed")
    passing = dict.fromkeys(["fixed", "kept", "flaky", "new_one", "doctest"], "passed")
    after = reports(red="failed", **passing)
    again = reports("new", fixed="failed", kept="passed", red="failed", flaky="passed")
    assert expectation(before, after).common_with(expectation(again, after)) == Expected(
        must_fix={"test": ["fixed", "new_one"]}, must_keep={"test": ["kept"]}
    )


def test_a_test_that_is_skipped_or_gone_has_not_passed():
    expected = Expected(must_fix={"test": ["a", "b"]}, must_keep={"test": ["c"]})
    assert score(expected, reports(a="skipped", c="passed")) == (["a", "b"], [])
    assert score(expected, {"test": None}) == (["a", "b"], ["c"])
    assert score(expected, reports(a="passed", b="passed"), reports(c="passed")).solved


def test_the_statistics_give_the_textbook_figures():
    assert wilson_interval(7, 10) == pytest.approx((0.3968, 0.8922), abs=1e-4)
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert [sign_test(*each) for each in [(0, 0), (5, 0), (1, 9)]] == [1, 2 / 32, 22 / 1024]
    assert is_significant(sign_test(6, 0), models=2)
    assert not is_significant(sign_test(6, 0), models=3)
