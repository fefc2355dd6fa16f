"""Gathers an attempt's evidence from what Treadle has recorded of it."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import permutations

from agent_worker.proof.model import Proof
from agent_worker.proof.paths import is_test_file
from agent_worker.workspace.diff import FileDiff
from webapp.comparisons.evidence import Checks, Evidence
from webapp.pulls.models import checked_commit
from webapp.threads.models import Outcome, Status, Step, Thread, Verdict

_CHECKS: dict[str, Checks] = {
    Verdict.PASSED: "passed",
    Verdict.BASE_RED: "passed",
    Verdict.FAILED: "failed",
    Verdict.UNTESTED: "untested",
    Verdict.NONE: "none",
}
_TAKES_AWAY = re.compile(
    rb"(?im)^-(?!\s*$|\s*(import|from|use)\b)|^\+.*(\bskip|\bxfail|\.only\b|@disabled|#\[ignore)"
)


def evidence_of(attempt: Thread) -> Evidence:
    proof = proof_of(attempt) or Proof()
    checks = _CHECKS[attempt.current_verdict]
    if checks == "passed" and proof.missing.count:  # A run that ends early can still exit with 0.
        checks = "untested"
    # Without results test by test, only the diff can show what became of the tests.
    diffs = [] if proof.is_per_test else attempt.changed_files()
    return Evidence(
        number=attempt.attempt,
        finished=_is_finished(attempt),
        changed=_has_changes(attempt),
        checks=checks,
        per_test=proof.is_per_test,
        fixed=proof.fixed.count,
        broken=proof.broken.count,
        proving=proof.proving.count,
        not_loading=proof.not_loading,
        edits_tests=bool(proof.only_edited),
        drops_tests=proof.altered.count > proof.only_edited or any(map(_may_weaken_a_test, diffs)),
        alters_runner=bool(proof.runner_config),
        cost=cost_of(attempt),
        tokens=attempt.tokens,
    )


def proof_of(attempt: Thread) -> Proof | None:
    commit = checked_commit(attempt)
    return commit.proof if commit else None


def cost_of(attempt: Thread) -> Decimal | None:
    """Returns None if its model, or one that it used earlier, has no price or had none then."""
    if attempt.model.input_price is None or attempt.model.output_price is None:
        return None
    steps = Step.objects.filter(turn__thread=attempt)
    free = steps.filter(model__input_price=0, model__output_price=0)
    priced = steps.filter(model__input_price__isnull=False, model__output_price__isnull=False)
    # A price that was entered later is not in the cost of earlier steps.
    charged = priced.exclude(cost=0, input_tokens__gt=0)
    return attempt.cost if (free | charged).count() == steps.count() else None


def pairs_among(attempts: Sequence[Thread]) -> list[tuple[Thread, Thread]]:
    """Lists the cross-runs to make, each as the author of the tests and the attempt to test."""
    able = [each for each in attempts if _is_finished(each) and _has_changes(each)]
    authors = [each for each in able if (proof := proof_of(each)) and proof.proving.count]
    return [
        (author, target)
        for author, target in permutations(able, 2)
        if author in authors and author.base_commit == target.base_commit
    ]


def _is_finished(attempt: Thread) -> bool:
    ended_early = attempt.outcome in (Outcome.FAILED, Outcome.CANCELLED)
    return attempt.status == Status.COMPLETED and not (ended_early or attempt.has_unrecorded_work)


def _has_changes(attempt: Thread) -> bool:
    return bool(attempt.checkpoint and attempt.checkpoint.files)


def _may_weaken_a_test(file: FileDiff) -> bool:
    is_old_test = file.change != "added" and is_test_file(file.old_path)
    return is_old_test and bool(_TAKES_AWAY.search(file.body))
