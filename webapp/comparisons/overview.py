"""Puts together how a task's attempts compare, for the page, the API and the command line."""

from collections.abc import Sequence
from itertools import zip_longest

from django.conf import settings
from django.db.models import Sum

from webapp.comparisons import reasons, schemas
from webapp.comparisons.measuring import cost_of, proof_of
from webapp.comparisons.models import Results, current_comparison
from webapp.comparisons.ranking import rank, recommended
from webapp.threads.models import Race, Thread


def attempts_in(race: Race) -> list[Thread]:
    related = ("model", "checkpoint", "turn", "repository", "team")
    return list(race.attempts.select_related(*related).order_by("attempt"))


def overview_of(race: Race, attempts: Sequence[Thread]) -> schemas.Comparison:
    comparison = current_comparison(race)
    results = comparison.results if comparison else Results()
    state, summary = _state_of(race, attempts, results)
    picker = race.picked_by.display_name if race.picked_by else "Treadle"
    shown = schemas.Comparison(
        task=race.pk,
        url=settings.SITE_URL + race.get_absolute_url(),
        state=state,
        summary=summary,
        picked=race.picked,
        picked_by=picker if race.picked else None,
        attempts=[_attempt(each) for each in attempts],
        cross_runs=results.runs,
    )
    if state == "ranked":
        _add_ranking(shown, results)
    return shown


def _state_of(
    race: Race, attempts: Sequence[Thread], results: Results
) -> tuple[schemas.State, str]:
    if not race.picked and (busy := sum(each.under_way for each in attempts)):
        ended = f"{race.size - busy} of {race.size} attempts have ended."
        return "waiting", f"{ended} They are ranked when all have."
    if results.evidence:
        return "ranked", reasons.headline(rank(results.evidence, results.runs))
    if race.comparing:
        done = (
            f" {len(results.runs)} of {results.planned} runs are done." if results.planned else ""
        )
        return "comparing", f"Running each attempt's new tests on the others' changes.{done}"
    if race.picked:
        return "not_compared", "The pick came before the attempts were ranked."
    if race.stopped:
        return "not_compared", "The task was stopped, so its attempts are not ranked."
    return "not_compared", "The attempts could not be ranked. The worker's log says why."


def _attempt(attempt: Thread) -> schemas.ComparedAttempt:
    saved = attempt.checkpoint
    return schemas.ComparedAttempt(
        id=attempt.pk,
        number=attempt.attempt,
        model=attempt.model.name,
        outcome=attempt.outcome.value,
        outcome_label=attempt.outcome.label,
        proof=proof_of(attempt),
        files=saved.files if saved else 0,
        added=saved.added if saved else 0,
        removed=saved.removed if saved else 0,
        cost=cost_of(attempt),
        tokens=attempt.tokens,
        seconds=attempt.turns.aggregate(all=Sum("worked_seconds"))["all"] or 0,
    )


def _add_ranking(shown: schemas.Comparison, results: Results) -> None:
    ranked = rank(results.evidence, results.runs)
    shown.recommended = recommended(ranked)
    shown.notes = [*results.problems, *reasons.limits(results.evidence, results.runs)]
    for place, (each, behind) in enumerate(zip_longest(ranked, ranked[1:]), 1):
        attempt = shown.attempts[each.score.number - 1]
        attempt.rank, attempt.findings = place, reasons.findings(each.evidence, results.runs)
        attempt.reason = reasons.why_ahead(each.score, behind.score) if behind else ""
