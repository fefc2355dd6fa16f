"""Starts, stops, resumes and erases evals."""

from collections.abc import Sequence

from django.core.exceptions import PermissionDenied
from django.db import transaction

from agent_worker.errors import TreadleError
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.environments.effective import mode_of
from webapp.environments.models import environment_of
from webapp.evals.models import Eval, Result, State
from webapp.evals.report import MAX_MODELS, read_last
from webapp.evals.scheduling import ERASED, advance_team, halt, new_thread
from webapp.providers.actions import scripted_model
from webapp.providers.models import Model
from webapp.repos.models import Repository, require_repository
from webapp.threads import record
from webapp.threads.actions.erasing import erase, sweep_erased
from webapp.threads.actions.guards import check_usable, count_message
from webapp.threads.budgets import require_funds
from webapp.threads.models import Cause, Status, Thread, ThreadKind
from webapp.threads.retention.policy import why_not_erase
from webapp.threads.retention.zdr import starts_with_zdr


def check_start(user: User, repository: Repository, models: Sequence[Model]) -> None:
    """Refuses an eval that could not run."""
    require_repository(user, repository, Role.MEMBER)
    if not 0 < len(models) <= MAX_MODELS:
        raise TreadleError(f"An eval takes 1 to {MAX_MODELS} models.")
    if twice := next((each for each in models if models.count(each) > 1), None):
        raise TreadleError(f"The model {twice.name} is named twice. Name each model once.")
    _check_can_run(user, repository, models, zdr=starts_with_zdr(repository, False))


def _check_can_run(
    user: User, repository: Repository, models: Sequence[Model], *, zdr: bool
) -> None:
    for model in models:
        check_usable(Thread(team=repository.team, repository=repository, model=model, zdr=zdr))
    settings = environment_of(repository)
    if mode_of(settings) != "automatic" and not settings.checks.strip():
        raise TreadleError(
            f"{repository.name} has no checks, and an eval scores with its tests. On its "
            "Environment page, an admin can save checks or turn the automatic setup on."
        )
    require_funds(repository.team, user.pk)
    if running := repository.team.evals.filter(state=State.RUNNING).first():
        raise TreadleError(
            f"The team runs one eval at a time, and {str(running.pk)[:8]} is running. "
            "Wait for it, or stop it."
        )


def start_eval(user: User, repository: Repository, last: int, models: Sequence[Model]) -> Eval:
    """Starts an eval on the repository's latest `last` changes that can serve as cases."""
    team = repository.team
    evaluation = Eval(team=team, repository=repository, created_by=user, payer=user)
    evaluation.wanted = read_last(last)
    with transaction.atomic():
        _lock_team(team)
        check_start(user, repository, models)
        count_message(user)
        title = f"Eval: finding cases in {repository.name}"
        search = new_thread(evaluation, ThreadKind.CASE_SEARCH, title)
        search.model = scripted_model(team)
        search.status = Status.COMPLETED  # Its first turn is queued when there is room.
        search.save()
        evaluation.search = search
        evaluation.save()
        evaluation.entrants.set(models)
        names = [each.name for each in models]
        audit(user, team, "eval.started", evaluation.pk, cases=last, models=names)
    advance_team(team.pk)
    return evaluation


@transaction.atomic
def stop_eval(user: User, evaluation: Eval) -> None:
    evaluation = _locked_for(user, evaluation)
    if evaluation.state == State.RUNNING:
        halt(evaluation, f"{user.display_name} stopped it.")
        audit(user, evaluation.team, "eval.stopped", evaluation.pk)


def resume_eval(user: User, evaluation: Eval) -> None:
    """Goes on from where it stopped, at this person's cost. Runs that failed are tried again."""
    with transaction.atomic():
        _lock_team(evaluation.team)
        evaluation = _locked_for(user, evaluation)
        failed = evaluation.runs().filter(result=Result.ERROR, thread__erased_at=None)
        is_complete = evaluation.state == State.FINISHED and not failed.exists()
        if is_complete or evaluation.state == State.RUNNING:
            return
        if evaluation.search.erased_at:
            raise TreadleError(ERASED)
        models = list(evaluation.entrants.all())
        _check_can_run(user, evaluation.repository, models, zdr=evaluation.search.zdr)
        failed.update(result=Result.WAITING, is_retry=True)
        evaluation.state, evaluation.why_stopped, evaluation.payer = State.RUNNING, "", user
        evaluation.save(update_fields=["state", "why_stopped", "payer"])
        audit(user, evaluation.team, "eval.resumed", evaluation.pk)
    advance_team(evaluation.team_id)


def erase_eval(user: User, evaluation: Eval) -> None:
    """Erases its transcripts, messages and test names. Its figures stay, as usage does."""
    with transaction.atomic():
        evaluation = _locked_for(user, evaluation)
        if reason := why_not_erase(user, evaluation.search):
            raise PermissionDenied(reason)
        if evaluation.state == State.RUNNING:
            halt(evaluation, ERASED)
        for thread in evaluation.threads():
            erase(record.lock(thread), user, Cause.REQUEST)
        audit(user, evaluation.team, "eval.erased", evaluation.pk)
    sweep_erased()


def _lock_team(team: Team) -> None:
    """Makes two people who start an eval at once take turns, so that the second is refused."""
    Team.objects.select_for_update(no_key=True).get(pk=team.pk)


def _locked_for(user: User, evaluation: Eval) -> Eval:
    require_repository(user, evaluation.repository, Role.MEMBER)
    return Eval.objects.select_for_update(no_key=True).get(pk=evaluation.pk)
