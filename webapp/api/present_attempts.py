"""Presents the attempts of a task, and the task that they make up together."""

from collections.abc import Sequence
from decimal import Decimal

from django.conf import settings

from webapp.api import schemas
from webapp.threads import estimates
from webapp.threads.models import Outcome, Race, Status, Thread


def attempt(thread: Thread, shown: schemas.Task) -> schemas.Attempt:
    return schemas.Attempt(
        number=thread.attempt,
        picked=not thread.unpicked,
        **{name: value for name, value in shown if name in schemas.Attempt.model_fields},
    )


def whole_task(race: Race, attempts: Sequence[schemas.Task]) -> schemas.Task:
    """Returns the picked attempt as the task. Before the pick, it shows no attempt's work."""
    shown = attempts[race.picked - 1].model_copy() if race.picked else _undecided(race, attempts)
    shown.id, shown.url = race.pk, f"{settings.SITE_URL}/tasks/{race.pk}/"
    shown.cost = sum((each.cost for each in attempts), Decimal())
    counts = schemas.Usage.model_fields
    shown.usage = schemas.Usage(**{n: sum(getattr(a.usage, n) for a in attempts) for n in counts})
    if shown.receipt:
        receipts = [each.receipt for each in attempts if each.receipt]
        together = {
            "forks": [fork for each in receipts for fork in each.forks],
            "flags": sorted({flag for each in receipts for flag in each.flags}),
            "models": list({m.id: m for each in receipts for m in each.models}.values()),
        }
        shown.receipt = shown.receipt.model_copy(update=together)
    return shown


def _undecided(race: Race, attempts: Sequence[schemas.Task]) -> schemas.Task:
    errors = [f"Attempt {n}: {each.error}" for n, each in enumerate(attempts, 1) if each.error]
    has_no_result = race.status in (Status.FAILED, Status.CANCELLED)
    fields: dict[str, object] = {
        "status": race.status,
        "outcome": race.outcome,
        "outcome_label": Outcome(race.outcome).label,
        "error": "\n".join(errors) if errors and has_no_result else None,
        "delay": next((each.delay for each in attempts if each.delay), None),
        "base_commit": next((each.base_commit for each in attempts if each.base_commit), None),
        "active_at": max(each.active_at for each in attempts),
        "checks": schemas.TaskChecks(outcome="none"),
        "changes": schemas.Changes(),
        "unrecorded_work": False,
        "left_out": [],
        "context_tokens": 0,
        "last_event": 0,
    }
    empty = dict.fromkeys(("answer", "seen", "question", "provider_busy_until"))
    return attempts[0].model_copy(update=fields | empty)


def estimate(found: Sequence[estimates.Estimate]) -> schemas.Estimate:
    return schemas.Estimate(
        attempts=[schemas.AttemptEstimate.model_validate(each) for each in found],
        typical=estimates.total(found),
        summary="\n".join(estimates.describe(found)),
    )
