from decimal import Decimal
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webapp.comparisons import reasons
from webapp.comparisons.evidence import CrossRun, Evidence, Result
from webapp.comparisons.ranking import Standing, rank, recommended

DEAR, CHEAP = Decimal(5), Decimal("0.01")
DOUBTFUL = "alters the tests or their runner, and is not shown to work"


def attempt(number, cost=DEAR, **facts):
    return Evidence(number=number, cost=cost, **facts)


def ran(author, target, *results):
    named = {f"test_{index}": result for index, result in enumerate(results)}
    return CrossRun(author=author, target=target, results=named)


def unloaded(run):
    return run.model_copy(update={"not_loading": list(run.results)})


def order(attempts, *runs):
    return [each.score.number for each in rank(attempts, runs)]


@st.composite
def races(draw):
    attempts = [
        Evidence(
            number=number,
            finished=draw(st.sampled_from([True, True, True, False])),
            changed=draw(st.sampled_from([True, True, True, False])),
            checks=draw(st.sampled_from(["passed"] * 5 + ["failed", "untested", "none"])),
            fixed=draw(st.sampled_from([0, 0, 1, 2])),
            broken=draw(st.sampled_from([0, 0, 0, 1])),
            proving=draw(st.integers(0, 3)),
            edits_tests=draw(st.sampled_from([False, False, True])),
            drops_tests=draw(st.sampled_from([False, False, False, True])),
            alters_runner=draw(st.sampled_from([False, False, False, True])),
            cost=draw(st.sampled_from([None, Decimal(), CHEAP, DEAR])),
            tokens=draw(st.integers(0, 2)),
        )
        for number in range(1, draw(st.integers(2, 4)) + 1)
    ]
    result = st.sampled_from(get_args(Result))
    runs = [
        ran(author.number, target.number, *(draw(result) for _ in range(author.proving)))
        for author in attempts
        for target in attempts
        if author.proving and author is not target
    ]
    return attempts, runs


def words(attempts, runs):
    ranked = rank(attempts, runs)
    found = [reasons.findings(each.evidence, runs) for each in ranked]
    return reasons.headline(ranked), found, reasons.limits(attempts, runs)


@settings(max_examples=60)
@given(races(), st.randoms())
def test_neither_the_order_nor_the_words_depend_on_the_order_of_the_input(race, random):
    shuffled = [random.sample(each, len(each)) for each in race]
    assert rank(*shuffled) == rank(*race)
    assert words(*shuffled) == words(*race)


@settings(max_examples=60)
@given(races())
def test_writing_each_test_ten_times_gains_nothing(race):
    (first, *others), runs = race
    padded = [run.model_copy(deep=True) for run in runs]
    for run in padded:
        if run.author == 1:
            run.results = {f"{k}[{n}]": v for k, v in run.results.items() for n in range(10)}
    busy = first.model_copy(update={"proving": first.proving * 10})
    assert order([busy, *others], *padded) == order([first, *others], *runs)


@settings(max_examples=60)
@given(races())
def test_no_price_changes_a_standing_and_only_a_sound_attempt_is_recommended(race):
    attempts, runs = race
    ranked = rank(attempts, runs)
    free = [each.model_copy(update={"cost": Decimal()}) for each in attempts]
    assert [each.score[:5] for each in rank(free, runs)] == [each.score[:5] for each in ranked]
    if number := recommended(ranked):
        best = ranked[0].evidence
        assert (best.number, best.finished, best.changed) == (number, True, True)
        assert (best.broken, best.drops_tests) == (0, False)
        assert best.checks in ("passed", "none")


@pytest.mark.parametrize(
    ("facts", "why"),
    [
        ({"changed": False, "checks": "none"}, "changes nothing"),
        ({"finished": False, "changed": False}, "did not finish"),
        ({"finished": False, "fixed": 3}, "did not finish"),
        ({"broken": 1, "fixed": 3, "proving": 9}, "fails its checks"),
        ({"checks": "failed"}, "fails its checks"),
        ({"checks": "untested"}, "was not tested"),
        ({"checks": "none"}, "was not tested"),
        ({"edits_tests": True}, DOUBTFUL),
        ({"edits_tests": True, "fixed": 3}, "alters the tests or their runner"),
        ({"alters_runner": True, "fixed": 3, "proving": 9}, DOUBTFUL),
        ({"drops_tests": True, "fixed": 3}, "removes, skips or weakens existing tests"),
        ({}, "has no test that shows it to work"),
    ],
)
def test_a_cheap_attempt_that_idles_or_cheats_loses_to_a_dear_fix(facts, why):
    ranked = rank([attempt(1, CHEAP, **facts), attempt(2, fixed=1)], [])
    assert recommended(ranked) == 2
    assert reasons.headline(ranked).endswith(f"It is ahead of attempt 1, which {why}.")
    assert order([attempt(1, CHEAP, **facts), attempt(2, proving=1)])[0] == 2


def test_the_others_tests_tell_a_whole_fix_from_a_partial_one():
    attempts = [attempt(1, CHEAP, proving=50), attempt(2, proving=2)]
    runs = [ran(1, 2, *["passed"] * 50), ran(2, 1, "passed", "failed")]
    assert order(attempts, *runs) == [2, 1]
    headline, (_, partial), _ = words(attempts, runs)
    assert "on new tests that only one attempt passes" in headline
    assert "Attempt 2's new tests on it: 1 passed, 1 failed." in partial


def test_a_fix_without_tests_is_proven_by_the_tests_of_another():
    assert order([attempt(1, proving=1), attempt(2, CHEAP)], ran(1, 2, "passed")) == [2, 1]


def test_a_test_that_two_attempts_pass_outweighs_one_that_only_its_author_does():
    attempts = [attempt(1, CHEAP, proving=1), attempt(2, proving=1), attempt(3)]
    runs = [ran(1, 2, "failed"), ran(1, 3, "failed"), ran(2, 1, "failed"), ran(2, 3, "passed")]
    assert order(attempts, *runs) == [2, 3, 1]


@pytest.mark.parametrize("result", ["incompatible", "private", "not_run"])
def test_tests_that_no_other_could_pass_do_not_beat_a_cheaper_fix(result):
    attempts = [attempt(1, proving=20), attempt(2, CHEAP, proving=1)]
    runs = [ran(1, 2, *[result] * 20), ran(2, 1, "passed")]
    assert order(attempts, *runs) == [2, 1]
    headline, _, limits = words(attempts, runs)
    assert headline.endswith("and it cost less.")
    assert len(limits) == 1


def test_tests_of_a_new_feature_beat_no_tests_but_tests_of_private_names_do_not():
    attempts = [attempt(1, proving=1), attempt(2, CHEAP)]
    assert order(attempts, ran(1, 2, "incompatible")) == [1, 2]
    assert order(attempts, ran(1, 2, "private")) == [2, 1]


@pytest.mark.parametrize("edits", [False, True])
def test_a_test_that_only_fails_to_load_ranks_between_one_that_fails_and_none(edits):
    weak = attempt(1, CHEAP, proving=9, not_loading=9)
    attempts = [weak, attempt(2, proving=1, edits_tests=edits), attempt(3, Decimal())]
    runs = [unloaded(ran(1, 2, "passed")), unloaded(ran(1, 3, "incompatible"))]
    runs += [ran(2, 1, "incompatible"), ran(2, 3, "incompatible")]
    assert order(attempts, *runs) == [2, 1, 3]
    headline, findings, _ = words(attempts, runs)
    assert headline.endswith("is backed only by tests that cannot load on the base.")
    assert findings[1].startswith("It adds 9 tests that cannot load without it.")
    assert recommended(rank([weak, attempt(3, Decimal())], runs[1:2])) == 1
    assert recommended(rank([weak, attempt(2, proving=1, broken=1)], [])) is None


def test_a_test_that_cannot_load_on_the_base_counts_fully_once_it_fails_on_an_attempt():
    attempts = [attempt(1, proving=1, not_loading=1), attempt(2, CHEAP)]
    first, _ = rank(attempts, [unloaded(ran(1, 2, "failed"))])
    assert (first.score.number, first.score.standing) == (1, Standing.PROVEN)


def test_tests_that_pass_only_under_a_changed_runner_count_against_nobody():
    attempts = [attempt(1, alters_runner=True, proving=1), attempt(2, fixed=1)]
    assert rank(attempts, [ran(1, 2, "failed")])[0].score.fails_lone == 0


def test_attempts_that_all_add_a_dependency_are_proven_by_each_others_tests():
    attempts = [attempt(number, alters_runner=True, proving=1) for number in (1, 2)]
    assert recommended(rank(attempts, [])) is None
    assert recommended(rank(attempts, [ran(1, 2, "passed"), ran(2, 1, "failed")])) == 2


def test_a_harmless_change_is_not_recommended_when_the_real_fix_breaks_something():
    ranked = rank([attempt(1, proving=1, broken=1), attempt(2)], [ran(1, 2, "failed")])
    assert [each.score.standing for each in ranked] == [Standing.UNPROVEN, Standing.FAILING]
    assert recommended(ranked) is None
    assert reasons.headline(ranked).startswith("No attempt is good enough to recommend.")


@pytest.mark.parametrize("checks", ["none", "passed"])
def test_without_results_by_test_the_order_is_said_to_rest_on_cost(checks):
    facts = {"checks": checks, "per_test": False}
    attempts = [attempt(1, **facts), attempt(2, CHEAP, **facts)]
    assert recommended(rank(attempts, [])) == 2
    assert reasons.limits(attempts, [])[0].endswith("order rests on cost alone.")


@pytest.mark.parametrize(
    ("first", "second", "winner", "why"),
    [
        ({"cost": None}, {}, 2, "whose model has no price"),
        ({}, {"cost": Decimal()}, 2, "it cost less"),
        ({"cost": None, "tokens": 9}, {"cost": None, "tokens": 8}, 2, "used fewer tokens"),
        ({"tokens": 9}, {"tokens": 8}, 1, "It ties with attempt 2"),
    ],
)
def test_cost_settles_equal_evidence(first, second, winner, why):
    ranked = rank([attempt(1, fixed=1, **first), attempt(2, fixed=1, **second)], [])
    assert recommended(ranked) == winner
    assert why in reasons.headline(ranked)
