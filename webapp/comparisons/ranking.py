"""Orders attempts by their evidence, and then by cost.

An attempt chooses how many tests it writes, so their number never counts. Tests that divide the
attempts in the same way count once between them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from webapp.comparisons.evidence import CrossRun, Evidence


class Standing(IntEnum):
    """How far an attempt can be trusted, best first. No price makes up for a worse standing."""

    PROVEN = 1
    PROVEN_WITH_EDITS = 2
    WEAKLY_PROVEN = 3
    """Its tests only fail to load on the base, as a test that asserts nothing can too."""
    WEAKLY_PROVEN_WITH_EDITS = 4
    UNPROVEN = 5
    DOUBTFUL = 6
    DROPS_TESTS = 7
    UNTESTED = 8
    FAILING = 9
    UNFINISHED = 10
    UNCHANGED = 11
    FAILED_UNCHANGED = 12


class Support(IntEnum):
    """What shows that a change works, strongest first."""

    SHARED = 1
    """It passes a test that fails on the base, and that other attempts could pass too."""
    OWN = 2
    """Only its own tests do, and they gave no result on any other attempt."""
    NONE = 3


class Split(NamedTuple):
    """The attempts that pass a test, and those that fail it."""

    passing: frozenset[int]
    failing: frozenset[int]


class Score(NamedTuple):
    """The sort key. The first field that differs decides, and the lower value wins."""

    standing: Standing
    unfixed: int
    support: Support
    fails_shared: int
    """The kinds of test that it fails and that two or more attempts pass."""
    fails_lone: int
    """The kinds of test that it fails and that one attempt passes."""
    unpriced: bool
    cost: Decimal
    tokens: int
    """Stands in for the cost of a model that has no price."""
    number: int


@dataclass(frozen=True)
class Ranked:
    evidence: Evidence
    score: Score


def rank(attempts: Sequence[Evidence], runs: Sequence[CrossRun]) -> list[Ranked]:
    """Returns the attempts, best first."""
    trusted = {each.number for each in attempts if not each.alters_runner}
    splits = set(_splits(runs, trusted))
    strong_runs = _without_weak_tests(runs)
    strong_splits = set(_splits(strong_runs, trusted))
    any_checked = any(each.changed and each.checks != "none" for each in attempts)
    ranked = []
    for each in attempts:
        support = _support(each, each.proving - each.not_loading, strong_runs, strong_splits)
        if is_weak := support == Support.NONE:
            support = _support(each, each.proving, runs, splits)
        failed = [split for split in splits if each.number in split.failing]
        lone = sum(len(split.passing) == 1 for split in failed)
        score = Score(
            standing=_standing(each, support, is_weak=is_weak, any_checked=any_checked),
            unfixed=0 if each.alters_runner else -each.fixed,
            support=support,
            fails_shared=len(failed) - lone,
            fails_lone=lone,
            unpriced=each.cost is None,
            cost=each.cost or Decimal(),
            tokens=each.tokens if each.cost is None else 0,
            number=each.number,
        )
        ranked.append(Ranked(each, score))
    return sorted(ranked, key=lambda each: each.score)


def recommended(ranked: Sequence[Ranked]) -> int | None:
    """Returns the first attempt's number, if it is good enough to publish with nobody looking."""
    best = ranked[0].score
    if best.standing > Standing.UNPROVEN:
        return None
    # If another attempt showed that there was something to fix, being harmless is not enough.
    others = [each.evidence for each in ranked[1:]]
    if best.standing == Standing.UNPROVEN and any(each.proving for each in others):
        return None
    is_outdone = any(each.fixed or each.proving > each.not_loading for each in others)
    return None if best.standing >= Standing.WEAKLY_PROVEN and is_outdone else best.number


def _without_weak_tests(runs: Sequence[CrossRun]) -> list[CrossRun]:
    """Leaves out the tests that were never seen to run and fail, on the base or on an attempt."""
    weak = {(run.author, test) for run in runs for test in run.not_loading}
    for run in runs:
        weak -= {(run.author, test) for test, result in run.results.items() if result == "failed"}
    return [
        CrossRun(
            author=run.author,
            target=run.target,
            results={k: v for k, v in run.results.items() if (run.author, k) not in weak},
        )
        for run in runs
    ]


def _splits(runs: Sequence[CrossRun], trusted: set[int]) -> Iterator[Split]:
    """Yields a split for each test that gave a result on another attempt than its author."""
    passing: dict[tuple[int, str], set[int]] = defaultdict(set)
    failing: dict[tuple[int, str], set[int]] = defaultdict(set)
    for run in runs:
        for test, result in run.results.items():
            if result == "passed":
                passing[run.author, test].add(run.target)
            elif result == "failed":
                failing[run.author, test].add(run.target)
    for key in passing.keys() | failing.keys():
        # An attempt can bend the runner to its own tests, but has never seen those of the others.
        if passers := passing[key] | ({key[0]} & trusted):
            yield Split(frozenset(passers), frozenset(failing[key]))


def _support(
    attempt: Evidence, proving: int, runs: Sequence[CrossRun], splits: set[Split]
) -> Support:
    if any(attempt.number in split.passing for split in splits):
        return Support.SHARED
    if attempt.alters_runner:
        return Support.NONE
    if attempt.fixed:
        return Support.SHARED
    own = [set(run.results.values()) for run in runs if run.author == attempt.number]
    return Support.OWN if proving and {"private"} not in own else Support.NONE


def _standing(attempt: Evidence, support: Support, *, is_weak: bool, any_checked: bool) -> Standing:
    if not attempt.changed:
        return Standing.UNCHANGED if attempt.finished else Standing.FAILED_UNCHANGED
    if not attempt.finished:
        return Standing.UNFINISHED
    if attempt.broken or attempt.checks == "failed":
        return Standing.FAILING
    if attempt.checks == "untested" or (attempt.checks == "none" and any_checked):
        return Standing.UNTESTED
    if attempt.drops_tests:  # Whatever else it shows, that can hide what it broke.
        return Standing.DROPS_TESTS
    edits = attempt.edits_tests or attempt.alters_runner
    if support == Support.NONE:
        return Standing.DOUBTFUL if edits else Standing.UNPROVEN
    if is_weak:
        return Standing.WEAKLY_PROVEN_WITH_EDITS if edits else Standing.WEAKLY_PROVEN
    return Standing.PROVEN_WITH_EDITS if edits else Standing.PROVEN
