"""Puts a ranking into words. A forge gets them too, so they quote no test, model or price."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from webapp.comparisons.evidence import CrossRun, Evidence
from webapp.comparisons.ranking import Ranked, Score, Standing, Support, recommended

ONLY_ANSWERS = "No attempt changed anything, so this one gives the answer."
_WHY_BEHIND = {
    Standing.PROVEN_WITH_EDITS: "alters the tests or their runner",
    Standing.WEAKLY_PROVEN: "is backed only by tests that cannot load on the base",
    Standing.WEAKLY_PROVEN_WITH_EDITS: (
        "alters the tests or their runner, and is backed only by tests that cannot load on the base"
    ),
    Standing.UNPROVEN: "has no test that shows it to work",
    Standing.DOUBTFUL: "alters the tests or their runner, and is not shown to work",
    Standing.DROPS_TESTS: "removes, skips or weakens existing tests",
    Standing.UNTESTED: "was not tested",
    Standing.FAILING: "fails its checks",
    Standing.UNFINISHED: "did not finish",
    Standing.UNCHANGED: "changes nothing",
    Standing.FAILED_UNCHANGED: "did not finish",
}


def headline(ranked: Sequence[Ranked]) -> str:
    """Says which attempt is best and why, or that none is good."""
    first = ranked[0].score
    if recommended(ranked) is None:
        if first.standing >= Standing.UNCHANGED:
            return "No attempt changed anything, so there is none to recommend."
        return (
            "No attempt is good enough to recommend. "
            f"Even attempt {first.number}, which ranks first, {_WHY_BEHIND[first.standing]}."
        )
    return f"Attempt {first.number} ranks first. {why_ahead(first, ranked[1].score)}"


def why_ahead(ahead: Score, behind: Score) -> str:
    """Names the one thing that puts an attempt in front of the next."""
    other = f"attempt {behind.number}"
    if ahead.standing != behind.standing:
        return f"It is ahead of {other}, which {_WHY_BEHIND[behind.standing]}."
    if ahead.unfixed != behind.unfixed:
        return f"It fixes more of the repository's failing tests than {other}."
    if ahead.support != behind.support:
        if behind.support == Support.NONE:
            return f"It is ahead of {other}, which {_WHY_BEHIND[Standing.UNPROVEN]}."
        return f"It is ahead of {other}, which is backed only by tests that no other could run."
    if ahead.fails_shared != behind.fails_shared:
        return f"It does better than {other} on new tests that several attempts pass."
    if ahead.fails_lone != behind.fails_lone:
        return f"It does better than {other} on new tests that only one attempt passes."
    same = f"The tests do not set it apart from {other}"
    if ahead.unpriced != behind.unpriced:
        return f"{same}, whose model has no price, and so cannot count as cheaper."
    if ahead.cost != behind.cost:
        return f"{same}, and it cost less."
    if ahead.tokens != behind.tokens:
        return f"{same}. Neither model has a price, and it used fewer tokens."
    return f"It ties with {other} on tests and on cost, and has the lower number."


def findings(attempt: Evidence, runs: Sequence[CrossRun]) -> str:
    """Says what was measured of one attempt."""
    if not attempt.changed:
        return "It changes nothing." if attempt.finished else "It did not finish."
    said = [] if attempt.finished else ["It did not finish."]
    said.append(_own_results(attempt))
    if attempt.drops_tests:
        said.append("It removes, skips or weakens existing tests.")
    elif attempt.edits_tests:
        said.append("It edits existing tests.")
    if attempt.alters_runner:
        said.append("It touches the runner's configuration, so its own results earn it nothing.")
    for run in sorted(runs, key=lambda run: run.author):
        if run.target == attempt.number:
            said.append(f"Attempt {run.author}'s new tests on it: {tally(run.results.values())}.")
    return " ".join(said)


def tally(results: Iterable[str]) -> str:
    found = Counter(results)
    counts = {
        "passed": found["passed"],
        "failed": found["failed"],
        "flaky": found["flaky"],
        "not counted": found["incompatible"] + found["private"],
        "not run": found["not_run"],
    }
    return ", ".join(f"{count} {words}" for words, count in counts.items() if count)


def limits(attempts: Sequence[Evidence], runs: Sequence[CrossRun]) -> list[str]:
    """Says what was not measured."""
    changed = [each for each in attempts if each.changed and each.finished]
    results = {result for run in runs for result in run.results.values()}
    said, by_cost = [], "the order rests on cost alone"
    if any(each.drops_tests or each.alters_runner for each in changed):
        by_cost += ", apart from what the diffs do to the tests"
    if changed and all(each.checks in ("none", "untested") for each in changed):
        said.append(f"No check tested these changes, so {by_cost}.")
    elif changed and not any(each.per_test for each in changed):
        said.append(f"The checks give no results test by test, so if they pass, {by_cost}.")
    elif changed and not any(each.proving for each in changed):
        said.append("No attempt added a test that fails without its change.")
    if changed and all(each.cost is None for each in attempts):
        said.append("No model has a price, so the number of tokens stands in for the cost.")
    if results & {"incompatible", "private"}:
        said.append("A test is not counted where it needs a name that only its author chose.")
    if "flaky" in results:
        said.append("A test that passed only on a rerun counts neither for nor against.")
    if "not_run" in results:
        said.append("A test that was skipped or gave no result counts neither for nor against.")
    if 0 < sum(each.cost is None for each in attempts) < len(attempts):
        said.append("A model with no price is not taken to be free.")
    return said


def price(amount: Decimal) -> str:
    """Formats a cost finely enough to tell two cheap attempts apart."""
    if 0 < amount < Decimal("0.1"):
        return f"${Decimal(f'{amount:.2g}'):f}"
    return f"${amount:,.2f}"


def _own_results(attempt: Evidence) -> str:
    if attempt.checks in ("none", "untested"):
        return "It was not tested."
    did = []
    if attempt.broken:
        did.append(f"breaks {_tests(attempt.broken)}")
    elif attempt.checks == "failed":
        did.append("fails its checks")
    if attempt.fixed:
        did.append(f"fixes {_tests(attempt.fixed)}")
    if proving := attempt.proving - attempt.not_loading:
        fail = "fails" if proving == 1 else "fail"
        did.append(f"adds {_tests(proving)} that {fail} without it")
    if attempt.not_loading:
        did.append(f"adds {_tests(attempt.not_loading)} that cannot load without it")
    if not did:
        return "It adds no failure, but no test of its own shows that it works."
    *first, last = did
    return f"It {', '.join(first)} and {last}." if first else f"It {last}."


def _tests(count: int) -> str:
    return f"{count} test" if count == 1 else f"{count} tests"
