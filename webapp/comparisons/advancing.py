"""Takes a comparison from the end of the attempts to the ranking and, for an issue, the pick.

`advance` goes by the database alone and writes under all the attempts' locks, so any number of
workers can call it at any time.
"""

import logging

from django.core.exceptions import PermissionDenied
from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from webapp.comparisons import reasons
from webapp.comparisons.evidence import Evidence
from webapp.comparisons.measuring import evidence_of, pairs_among
from webapp.comparisons.models import Comparison, Results, last_turn_of
from webapp.comparisons.overview import attempts_in
from webapp.comparisons.ranking import Standing, rank, recommended
from webapp.lib import disk
from webapp.providers.actions import scripted_model
from webapp.threads import actions, races, record
from webapp.threads.live import announce
from webapp.threads.models import ACTIVE, Job, Race, Status, Thread, ThreadKind
from webapp.threads.references import copy_references

log = logging.getLogger(__name__)

FAILED = "Running the attempts' tests on each other failed, so the ranking lacks some of that."
STOPPED = (
    "Running the attempts' tests on each other was stopped, so the ranking lacks some of that."
)


def advance(race: Race) -> None:
    """Takes the next step. If that fails, the task is left to a person, and does not hang."""
    try:
        # Read before the locks are taken, as a large diff would keep other writers waiting.
        last_turn, evidence = last_turn_of(race), _measure(race)
        with transaction.atomic():
            attempts = record.lock_task(race.attempts.earliest("attempt"))
            _advance(attempts, evidence if last_turn == last_turn_of(race) else [])
    except Exception as error:
        if disk.is_transient(error):
            raise
        log.exception("The attempts of task %s could not be compared.", race.pk)
        races.finish_comparing(race)


def _measure(race: Race) -> list[Evidence]:
    """Returns the attempts' evidence, or nothing while any work on them is under way."""
    attempts = attempts_in(race)
    is_running = Comparison.objects.filter(race=race, runner__status__in=ACTIVE).exists()
    if is_running or any(each.under_way or each.erased_at for each in attempts):
        return []
    return [evidence_of(each) for each in attempts]


def _advance(attempts: list[Thread], evidence: list[Evidence]) -> None:
    race = races.lock(attempts[0])
    # The runner is locked first, so that the results that it has stored are all read.
    runner = Thread.objects.filter(comparison__race=race).first()
    runner = runner and record.lock(runner)
    comparison = Comparison.objects.filter(race=race).first()
    comparison = comparison or Comparison(race=race, thread=attempts[0])
    comparison.runner = runner
    is_due = race.comparing and not any(each.under_way for each in attempts)
    is_current = comparison.last_turn == last_turn_of(race)
    if runner and runner.active:
        if not (is_due and is_current):
            _stop(runner)
    elif is_due and evidence:
        if not is_current:
            _begin(comparison, attempts)
        if not (comparison.runner and comparison.runner.active):
            _conclude(comparison, attempts, evidence)


def _begin(comparison: Comparison, attempts: list[Thread]) -> None:
    pairs = pairs_among(attempts)
    comparison.last_turn = last_turn_of(comparison.race)
    if pairs and (comparison.runner is None or comparison.runner.erased_at):
        comparison.runner = _new_runner(pairs[0][0])
    comparison.save()
    comparison.store(Results(planned=len(pairs)))
    if comparison.runner and pairs:
        record.queue_turn(comparison.runner, attempts[0].created_by, Job.COMPARE)
        announce.thread_changed(attempts[0])


def _new_runner(attempt: Thread) -> Thread:
    shared = ("team", "repository", "created_by", "zdr", "branch", "base_commit")
    runner = Thread(
        **{name: getattr(attempt, name) for name in shared},
        kind=ThreadKind.COMPARISON,
        listed=False,
    )
    runner.model, runner.rules = scripted_model(attempt.team), Rules()
    runner.sealed_title = runner.key.seal(f"Comparison of the attempts at: {attempt.title}")
    runner.save()
    copy_references(attempt, runner)
    return runner


def _stop(runner: Thread) -> None:
    if runner.status == Status.QUEUED:
        record.end_turn(runner, Status.CANCELLED)
    elif not runner.stop_requested:
        runner.stop_requested = True
        runner.save(update_fields=["stop_requested"])


def _conclude(comparison: Comparison, attempts: list[Thread], evidence: list[Evidence]) -> None:
    results, runner = comparison.results, comparison.runner
    if not results.evidence:
        results.evidence = evidence
        was_stopped = bool(results.planned and runner and runner.status == Status.CANCELLED)
        if len(results.runs) < results.planned:
            results.problems.append(STOPPED if was_stopped else FAILED)
        if comparison.may_pick and not was_stopped:
            _pick_for_issue(attempts, results)
        comparison.store(results)
    races.finish_comparing(comparison.race)


def _pick_for_issue(attempts: list[Thread], results: Results) -> None:
    first, ranked = attempts[0], rank(results.evidence, results.runs)
    best = ranked[0].score
    # If none changed anything, there is nothing to publish, and the asker awaits an answer.
    is_answer = best.standing == Standing.UNCHANGED
    if not (is_answer or recommended(ranked)):
        return
    if first.archived_at or not first.status_comments.exists():
        return
    reason = reasons.ONLY_ANSWERS if is_answer else reasons.why_ahead(best, ranked[1].score)
    try:
        actions.pick(first.created_by, attempts[best.number - 1], by_treadle=True, reason=reason)
    except (PermissionDenied, TreadleError):
        results.problems.append(
            "Treadle picked none, as the person who started the task can no longer change it."
        )
