"""Works out an eval's report from its rows. Models are compared only on the same cases."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from django.conf import settings

from agent_worker.replay.statistics import is_significant, sign_test, wilson_interval
from webapp.evals import report, wording
from webapp.evals.models import SCORED, Candidate, Eval, Result, Run, State, Verdict
from webapp.evals.scheduling import tasks_are_waiting
from webapp.providers.models import Model
from webapp.threads.models import ACTIVE, Status, Thread
from webapp.threads.results.outcome import error_of

Table = dict[int, dict[int, Run]]
"""The runs, by the id of their case and then of their model."""


def summary_of(evaluation: Eval) -> report.EvalSummary:
    is_busy = evaluation.threads().filter(status__in=ACTIVE).exists()
    state = "stopping" if is_busy and evaluation.state == State.STOPPED else evaluation.state
    return report.EvalSummary(
        id=evaluation.pk,
        url=settings.SITE_URL + evaluation.get_absolute_url(),
        repository=evaluation.repository.name,
        created_by=evaluation.created_by.display_name,
        created_at=evaluation.created_at,
        last=evaluation.wanted,
        state=state,
        models=sorted(model_labels(list(evaluation.entrants.all())).values()),
    )


def report_of(evaluation: Eval) -> report.EvalReport:
    summary, search = summary_of(evaluation), evaluation.search
    models = list(evaluation.entrants.select_related("provider"))
    labels = model_labels(models)
    looked_at = _looked_at(evaluation)
    cases = [each for each in looked_at if each.verdict == Verdict.CASE]
    table: Table = {case.pk: {} for case in cases}
    for run in evaluation.runs().filter(case__in=list(table)).select_related("thread__turn"):
        table[run.case_id][run.model_id] = run
    runs = [run for row in table.values() for run in row.values()]
    compared = {pk: row for pk, row in table.items() if all(_is_scored(r) for r in row.values())}
    scores = [_score(model, labels[model.pk], runs, compared) for model in models]
    scores.sort(key=lambda s: (-s.solved, s.cost is None, s.cost or 0, s.seconds, s.model))
    comparisons = [_compare(scores[0], other, compared, len(scores)) for other in scores[1:]]
    is_searching = evaluation.state != State.FINISHED and evaluation.is_searching()
    done = sum(_is_scored(run) or run.result == Result.ERROR for run in runs)
    passed_over = [_passed_over(search, e) for e in looked_at if e.verdict != Verdict.CASE]
    failed = [run for run in runs if run.result == Result.ERROR]
    has_retries = any(run.thread and not run.thread.erased_at for run in failed)
    found = report.EvalReport(
        **summary.model_dump(),
        why_stopped=_why_stopped(evaluation),
        can_resume=not search.erased_at
        and (evaluation.state == State.STOPPED or (summary.state == "finished" and has_retries)),
        erased=bool(search.erased_at),
        progress="",
        runs_done=done,
        runs_planned=len(models) * (evaluation.wanted if is_searching else len(cases)),
        headline="",
        notes=[],
        compared=len(compared),
        scores=scores,
        comparisons=comparisons if compared else [],
        cases=[_case(search, case, table[case.pk], scores) for case in cases],
        passed_over=passed_over,
        search=search.pk,
    )
    found.progress, found.headline = wording.progress(found), wording.headline(found)
    if summary.state == "running" and tasks_are_waiting(evaluation.team):
        found.progress += " It lets the team's queued tasks go first."
    found.notes = wording.notes(found, is_searching=is_searching)
    return found


def model_labels(models: Sequence[Model]) -> dict[int, str]:
    """Names each model, with its provider if two have the same name."""
    uses = Counter(each.name for each in models)
    return {
        each.pk: each.name if uses[each.name] == 1 else f"{each.name} ({each.provider.name})"
        for each in models
    }


def _is_scored(run: Run) -> bool:
    return run.result in SCORED


def _looked_at(evaluation: Eval) -> list[Candidate]:
    """Lists the commits down to the last case, or to the one that is being measured."""
    found, cases = [], 0
    for each in evaluation.candidates.defer("sealed_task").order_by("pk"):
        if each.verdict == Verdict.PENDING or cases == evaluation.wanted:
            break
        found.append(each)
        cases += each.verdict == Verdict.CASE
    return found


def _score(model: Model, label: str, runs: list[Run], compared: Table) -> report.EvalScore:
    own = [run for run in runs if run.model_id == model.pk]
    counted = [row[model.pk] for row in compared.values()]
    solved = sum(run.result == Result.SOLVED for run in counted)
    low, high = wilson_interval(solved, len(counted))
    cost, tokens = _cost(counted), sum(run.thread.tokens for run in counted if run.thread)
    return report.EvalScore(
        model=label,
        model_id=model.pk,
        solved=solved,
        cases=len(counted),
        low=round(low, 4),
        high=round(high, 4),
        cost=cost if cost or model.input_price is not None else None,
        tokens=tokens,
        seconds=round(sum(run.seconds for run in counted), 1),
        errors=sum(run.result == Result.ERROR for run in own),
        spent=_cost(own),
    )


def _cost(runs: Sequence[Run]) -> Decimal:
    return sum((run.thread.cost for run in runs if run.thread), Decimal())


def _compare(
    first: report.EvalScore, other: report.EvalScore, compared: Table, models: int
) -> report.EvalComparison:
    pairs = [(row[first.model_id].result, row[other.model_id].result) for row in compared.values()]
    wins = sum(ours == Result.SOLVED != theirs for ours, theirs in pairs)
    losses = sum(theirs == Result.SOLVED != ours for ours, theirs in pairs)
    chance = sign_test(wins, losses)
    found = report.EvalComparison(
        model=other.model,
        wins=wins,
        losses=losses,
        p_value=chance,
        significant=is_significant(chance, models),
        summary="",
    )
    found.summary = wording.comparison(first.model, found)
    return found


def _subject(search: Thread, candidate: Candidate) -> str:
    return "" if search.erased_at else search.key.text(candidate.sealed_subject)


def _passed_over(search: Thread, candidate: Candidate) -> report.PassedOver:
    return report.PassedOver(
        commit=candidate.commit,
        subject=_subject(search, candidate),
        reason=candidate.verdict,
        explanation=Verdict(candidate.verdict).label,
    )


def _case(
    search: Thread, case: Candidate, runs: dict[int, Run], scores: list[report.EvalScore]
) -> report.EvalCase:
    return report.EvalCase(
        commit=case.commit,
        subject=_subject(search, case),
        issues=case.issues,
        must_fix=case.must_fix,
        must_keep=case.must_keep,
        runs=[_run(case, runs[each.model_id], each.model) for each in scores],
    )


def _run(case: Candidate, run: Run, model: str) -> report.EvalRun:
    detail = ""
    if run.result == Result.UNSOLVED:
        detail = wording.shortfall(case.must_fix, run.fixed, run.broken, gave_up=run.gave_up)
    elif run.result == Result.ERROR and run.thread:
        detail = "It was erased." if run.thread.erased_at else error_of(run.thread)
    return report.EvalRun(
        model=model,
        result=run.result,
        label=Result(run.result).label,
        detail=detail,
        task=run.thread_id,
        cost=_cost([run]),
        seconds=round(run.seconds, 1),
    )


def _why_stopped(evaluation: Eval) -> str:
    search = evaluation.search
    has_error = evaluation.why_stopped and search.status == Status.FAILED and not search.erased_at
    return f"{evaluation.why_stopped} {error_of(search) if has_error else ''}".strip()
