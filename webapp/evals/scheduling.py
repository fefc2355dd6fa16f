"""Moves an eval along: notes how its threads ended, and starts the next ones.

All of its state is in the database, so any process can do this at any time.
"""

from django.core.exceptions import PermissionDenied
from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from webapp.accounts.models import Role, Team
from webapp.environments.models import CachedSetup
from webapp.evals.models import SCORED, Eval, Result, Run, State, Verdict
from webapp.repos.models import require_repository
from webapp.threads import record
from webapp.threads.actions.guards import check_funds, check_usable
from webapp.threads.actions.messages import deliver
from webapp.threads.actions.steer import stop_locked
from webapp.threads.budgets import why_no_turn
from webapp.threads.models import ACTIVE, OF_EVALS, Status, Thread, ThreadKind
from webapp.threads.retention.zdr import starts_with_zdr

AT_ONCE = 2
MAX_ERRORS_IN_A_ROW = 3
ERASED = "The eval's cases have been erased, so it cannot go on. Start a new one."


@transaction.atomic
def advance_team(team_id: int) -> None:
    """Advances the team's running eval, or stops it with the reason why it cannot go on."""
    running = Eval.objects.filter(team=team_id, state=State.RUNNING)
    if (evaluation := running.select_for_update(no_key=True).first()) is None:
        return
    try:
        _note_endings(evaluation)
        with transaction.atomic():
            _start_more(evaluation)
    except (TreadleError, PermissionDenied) as error:
        halt(evaluation, str(error))
    _withdraw_setups(evaluation)


def halt(evaluation: Eval, why: str) -> None:
    """Stops a locked eval and its threads. Each goes on from where it is, if it is resumed."""
    for thread in evaluation.threads().filter(status__in=ACTIVE):
        stop_locked(evaluation.payer, record.lock(thread))
    evaluation.runs().filter(result=Result.STARTED).update(result=Result.WAITING)
    evaluation.state, evaluation.why_stopped = State.STOPPED, why
    evaluation.search_started = False
    evaluation.save(update_fields=["state", "why_stopped", "search_started"])


def _note_endings(evaluation: Eval) -> None:
    """Deals with threads that have ended with no result. Raises TreadleError to stop the eval."""
    if evaluation.search.erased_at:
        raise TreadleError(ERASED)
    # Each is one query, since a worker may store a result and end its turn between two.
    unfinished = evaluation.runs().filter(result__in=[Result.STARTED, Result.WAITING])
    unfinished.filter(thread__erased_at__isnull=False).update(result=Result.ERROR)
    ended = evaluation.runs().filter(result=Result.STARTED).exclude(thread__status__in=ACTIVE)
    for run in ended.exclude(thread__status=Status.CANCELLED).select_related("model"):
        ended.filter(pk=run.pk).update(result=Result.ERROR)
        _stop_if_failing(evaluation, run)
    if ended.filter(thread__status=Status.CANCELLED).exists():
        lack = why_no_turn(evaluation.team, evaluation.payer_id)
        raise TreadleError(lack or "One of its runs was stopped.")
    search = evaluation.search
    if evaluation.search_started and not search.active:
        if search.status != Status.COMPLETED:
            how = "was stopped" if search.status == Status.CANCELLED else "failed"
            raise TreadleError(f"The search for cases {how}.")
        evaluation.search_started = False
        evaluation.save(update_fields=["search_started"])


def _stop_if_failing(evaluation: Eval, run: Run) -> None:
    """Stops paying for the other models while one is down, as there is nothing to compare."""
    ended = evaluation.runs().filter(model=run.model, result__in=[*SCORED, Result.ERROR])
    latest = ended.filter(is_retry=False).reverse().values_list("result", flat=True)
    if list(latest[:MAX_ERRORS_IN_A_ROW]) == [Result.ERROR] * MAX_ERRORS_IN_A_ROW:
        raise TreadleError(f"{MAX_ERRORS_IN_A_ROW} runs of {run.model.name} in a row failed.")


def _start_more(evaluation: Eval) -> None:
    busy = set(evaluation.threads().filter(status__in=ACTIVE).values_list("pk", flat=True))
    is_searching = evaluation.is_searching()
    unfinished = list(evaluation.runs().filter(result__in=[Result.WAITING, Result.STARTED]))
    if not (busy or is_searching or unfinished):
        evaluation.state = State.FINISHED
        evaluation.save(update_fields=["state"])
        return
    require_repository(evaluation.payer, evaluation.repository, Role.MEMBER)
    room = max(0, _places(evaluation) - len(busy))
    due = [run for run in unfinished if run.result == Result.WAITING and run.thread_id not in busy]
    for run in due[:room]:
        _start_run(evaluation, run)
    is_idle = not (evaluation.search_started or evaluation.search_id in busy)
    if is_searching and is_idle and room > len(due):
        _start_search(evaluation)


def tasks_are_waiting(team: Team) -> bool:
    return team.threads.filter(status=Status.QUEUED).exclude(kind__in=OF_EVALS).exists()


def _places(evaluation: Eval) -> int:
    """Returns how many threads it may have at once. The team's own tasks go first."""
    team = evaluation.team
    if tasks_are_waiting(team):
        return 0
    return min(AT_ONCE, max(1, team.max_running - 1)) if team.max_running else AT_ONCE


def _start_search(evaluation: Eval) -> None:
    thread = record.lock(evaluation.search)
    check_usable(thread)
    candidate = evaluation.next_candidate()
    thread.base_commit = candidate.parent if candidate else ""
    record.queue_turn(thread, evaluation.payer)
    Eval.objects.filter(pk=evaluation.pk).update(search_started=True)


def _start_run(evaluation: Eval, run: Run) -> None:
    thread = record.lock(run.thread) if run.thread else _new_thread(evaluation, run)
    if not run.agent_done:
        check_usable(thread)
        check_funds(thread, evaluation.payer)
    if run.thread:
        record.queue_turn(thread, evaluation.payer)
    else:
        thread.save()
        deliver(thread, evaluation.payer, run.case.task.prompt, ())
    Run.objects.filter(pk=run.pk).update(thread=thread, result=Result.STARTED)


def _new_thread(evaluation: Eval, run: Run) -> Thread:
    search = evaluation.search
    number = evaluation.cases().filter(pk__lte=run.case_id).count()
    # Not the commit's subject, since checkpoints take a thread's title into its sandbox.
    thread = new_thread(
        evaluation, ThreadKind.REPLAY, f"Eval: case {number} in {evaluation.repository.name}"
    )
    thread.model, thread.zdr = run.model, thread.zdr or search.zdr
    thread.branch, thread.base_commit = search.branch, run.case.parent
    return thread


def new_thread(evaluation: Eval, kind: ThreadKind, title: str) -> Thread:
    """Returns an unsaved thread of the eval. Its rules ask nobody, and allow no host or search."""
    repository = evaluation.repository
    thread = Thread(team=evaluation.team, repository=repository, created_by=evaluation.created_by)
    thread.kind, thread.listed = kind, False
    thread.zdr = starts_with_zdr(repository, False)
    thread.rules = Rules(policy="never", web_search=False)
    thread.sealed_title = thread.key.seal(title)
    return thread


def _withdraw_setups(evaluation: Eval) -> None:
    """Lets hosts delete the setups that are done with, before they crowd out the team's own."""
    unfinished = evaluation.runs().filter(result__in=[Result.WAITING, Result.STARTED])
    done = evaluation.candidates.exclude(verdict=Verdict.PENDING).exclude(parent="")
    parents = done.exclude(pk__in=unfinished.values("case")).values("parent")
    setups = CachedSetup.objects.filter(environment__repository=evaluation.repository_id)
    setups.filter(only_for__in=parents, withdrawn=False).update(withdrawn=True)
