"""Puts the comparisons of all checks together into one proof."""

from collections.abc import Callable, Iterator, Sequence

from agent_worker.environment.checks import CheckResult
from agent_worker.proof.change import Change
from agent_worker.proof.compare import Comparison
from agent_worker.proof.model import MAX_LISTED, Proof, Row
from agent_worker.workspace.parts import readable

_COMMAND_CHARACTERS = 200


def summarize(
    comparisons: Sequence[Comparison],
    results: Sequence[CheckResult],
    change: Change,
    mask: Callable[[str], str],
) -> Proof:
    proof = Proof(
        only_edited=sum(each.only_edited for each in comparisons),
        passed_checks=sum(each.outcome == "ok" for each in results),
        failed_checks=sum(each.failed for each in results),
        untested_checks=sum(each.outcome == "not_started" for each in results),
    )
    for each in comparisons:
        run, command = each.runs.change, mask(each.command)
        proof.total += len(run.cases)
        proof.whole &= run.report is None or run.is_complete
        proof.not_loading += sum(not test.loads_on_base for test in each.rows["proving"])
        for name, tests in each.rows.items():
            row: Row = getattr(proof, name)
            row.count += len(tests)
            for test in tests[: MAX_LISTED - len(row.tests)]:
                # The base's results can be another task's, which knew other secrets.
                texts = {"name": mask(test.name), "file": mask(readable(test.file))}
                row.tests.append(test.model_copy(update={"check": command, **texts}))
        proof.notes += [f"{command[:_COMMAND_CHARACTERS]}: {note}" for note in _gaps(each)]
    if change.has_only_tests and proof.not_proving.count:
        proof.notes.append("The change has only test files, so there is no other code to prove.")
    return proof


def _gaps(comparison: Comparison) -> Iterator[str]:
    runs = comparison.runs
    now, base = runs.change.report, runs.base[0].report if runs.base else None
    if now is None:
        if base and base.cases:
            yield "it gives results test by test on the base, and none with the change."
        return
    if now.cut_short:
        yield f"some tests have no result, as {now.cut_short}."
    if runs.base and base is None and comparison.rows["unmeasured"]:
        yield "it gives no results test by test on the base."
    if base and base.cut_short:
        yield f"some tests have no result on the base, as {base.cut_short}."
    if runs.rerun and not runs.change.cases.keys() <= runs.rerun.cases.keys():
        yield "the rerun left some tests out, so a flaky one may have been missed."
