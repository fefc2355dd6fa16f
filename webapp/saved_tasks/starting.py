"""Starts a saved task in each of several repositories, and records how that went.

`prepare` asks the forges, outside any transaction. `start` then only writes, in the transaction
that claims the schedule's time or the webhook's message. So a crash loses no run and repeats none.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q, QuerySet

from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.lib import disk
from webapp.lib.rate_limit import TooFast
from webapp.providers.models import Model, offered_models
from webapp.pulls import ci_logs, prompts
from webapp.pulls.models import PublishRetry
from webapp.repos.actions import check_repository
from webapp.repos.models import Repository
from webapp.saved_tasks.models import Run, SavedTask
from webapp.threads import record
from webapp.threads.actions import start_thread
from webapp.threads.models import ACTIVE, ENDED_PULLS, Outcome, Status, Thread
from webapp.threads.references import limited_references
from webapp.threads.retention.zdr import starts_with_zdr, unapproved

log = logging.getLogger(__name__)

KEPT_WITHOUT_TASK = 500
MAX_UNFINISHED = 5
"""How many tasks of a webhook may work or wait in one repository."""
TOO_MANY = f"The tasks of {MAX_UNFINISHED} earlier messages are still working or waiting."
PAUSED_HERE = "It is paused in this repository, after three failures in a row."
_STARTED_BY = {
    Run.Cause.SCHEDULE: "The schedule of a saved task started this, as {}.",
    Run.Cause.WEBHOOK: "A message to the webhook of a saved task started this, as {}.",
    Run.Cause.MANUAL: "{} started this from a saved task.",
}


class Skip(Exception):
    """Raised with the reason why a run is not needed."""


@dataclass
class Plan:
    """An unsaved run, and what the forge said about it."""

    run: Run
    ci_logs: dict[str, str] = field(default_factory=dict)
    is_green: bool = False


def prepare(
    saved: SavedTask, user: User, repositories: Iterable[Repository], cause: Run.Cause
) -> list[Plan]:
    paused = set(saved.targets.filter(paused=True).values_list("repository", flat=True))
    plans = []
    for repository in repositories:
        run = Run(saved_task=saved, repository=repository, user=user, cause=cause)
        run.branch, run.publish = saved.branch, saved.publish and not repository.is_sample
        plans.append(plan := Plan(run))
        with _recording_failure(run):
            if cause != Run.Cause.MANUAL and repository.pk in paused:
                raise Skip(PAUSED_HERE)
            if repository.detached:
                raise TreadleError(f"{repository.name} is detached. An admin can attach it again.")
            if saved.only_if_red:
                _look_at_ci(plan)
            elif saved.branch:
                check_repository(user, repository).resolve(saved.branch)
    return plans


def start(saved: SavedTask, plans: list[Plan], message: str | None = None) -> list[Run]:
    """Starts the planned runs of a locked saved task. `message` is what a webhook was sent."""
    for plan in plans:
        run = plan.run
        if run.state == Run.State.STARTED:
            may_wait = run.cause != Run.Cause.MANUAL and _fits_rate_limit(len(plans))
            with _recording_failure(run, may_wait=may_wait), transaction.atomic():
                _skip_if_needless(run)
                run.thread = _start_thread(saved, plan, message)
        run.awaits_count = run.cause != Run.Cause.MANUAL and run.state != Run.State.SKIPPED
        run.save()
        if plan.is_green:
            saved.targets.filter(repository=run.repository).update(counted_after=run.pk)
        if run.thread:
            details = {"cause": run.cause, "task": str(run.thread.pk)}
            audit(run.user, saved.team, "saved_task.ran", saved.pk, **details)
    old = saved.runs.filter(thread=None).order_by("-pk")[KEPT_WITHOUT_TASK:]
    Run.objects.filter(pk__in=list(old.values_list("pk", flat=True))).delete()
    return [plan.run for plan in plans]


def unfinished(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Selects the runs whose task works, waits for a person, or will try to publish again."""
    retried = PublishRetry.objects.exclude(due_at=None).values("thread")
    waits = Q(thread__caveat__in=(Outcome.HELD, Outcome.PLANNED)) | Q(thread__in=retried)
    waits &= Q(thread__archived_at=None) & ~Q(thread__pull_state__in=ENDED_PULLS)
    under_way = Q(thread__status__in=(*ACTIVE, Status.WAITING))
    return runs.filter(under_way | waits, thread__erased_at=None)


def has_failed(run: Run) -> bool:
    """Says whether a run could not start, or its task fell short. A person's stop is no failure."""
    if (thread := run.thread) is None:
        return run.state == Run.State.FAILED
    fell_short = (Outcome.FAILED, Outcome.CHECKS_FAILED, Outcome.UNPUBLISHED)
    return thread.stopped_at_limit or thread.outcome in fell_short


def _fits_rate_limit(count: int) -> bool:
    return count <= settings.CONFIG.messages_per_minute


@contextmanager
def _recording_failure(run: Run, *, may_wait: bool = False) -> Iterator[None]:
    """Keeps one repository's trouble from the others. With `may_wait`, TooFast defers them all."""
    try:
        yield
    except Skip as skip:
        run.state, run.reason = Run.State.SKIPPED, str(skip)
    except (TreadleError, PermissionDenied) as error:
        if may_wait and isinstance(error, TooFast):
            raise
        masker = record.masker_for(_stand_in(run))
        run.state, run.reason = Run.State.FAILED, masker.mask(str(error))
    except Exception as error:
        if disk.is_transient(error):
            raise
        log.exception("Saved task %s could not be started.", run.saved_task_id)
        run.state = Run.State.FAILED
        run.reason = f"Treadle hit an internal error ({type(error).__name__}). Its log has more."


def _stand_in(run: Run) -> Thread:
    return Thread(team=run.repository.team, repository=run.repository)


def _look_at_ci(plan: Plan) -> None:
    """Skips the run if CI has not failed. Where there is no CI to ask, the agent finds out."""
    run, repository = plan.run, plan.run.repository
    branch, run.commit = check_repository(run.user, repository).resolve(run.branch)
    if not run.commit:
        raise Skip("The repository is empty.")
    jobs = repository.forge().jobs(repository.name, run.commit) if repository.connection else []
    states, where = {job.state for job in jobs}, f"{branch} at {run.commit[:10]}"
    if "failed" in states:
        _skip_if_needless(run)  # Before the logs, which can be large.
        masker = record.masker_for(_stand_in(run))
        plan.ci_logs = ci_logs.of_failed(repository, jobs, prompts.MAX_CHARACTERS, masker)
    elif "pending" in states:
        raise Skip(f"CI is still running on {where}.")
    elif states:
        plan.is_green = True
        raise Skip(f"No CI job has failed on {where}.")


def _skip_if_needless(run: Run) -> None:
    if run.cause == Run.Cause.WEBHOOK:
        here = run.saved_task.runs.filter(cause=run.cause, repository=run.repository)
        if unfinished(here).count() >= MAX_UNFINISHED:
            raise Skip(TOO_MANY)
    series = run.series().select_related("thread")
    if (earlier := unfinished(series).first()) and earlier.thread:
        doing = "is still working" if earlier.thread.active else "is still waiting"
        raise Skip(f"An earlier run {doing} ({earlier.thread.outcome.label}).")
    if run.commit and run.cause == Run.Cause.SCHEDULE:
        looked = series.filter(commit=run.commit).exclude(thread=None)
        if not all(map(has_failed, looked)):
            raise Skip(f"An earlier run has already looked at {run.commit[:10]}.")


def _start_thread(saved: SavedTask, plan: Plan, message: str | None) -> Thread:
    run, references = plan.run, list(saved.references.all())
    # Work that had zero data retention keeps it while later runs build on it.
    inherits_zdr = any(x.thread.zdr and not x.has_ended for x in run.earlier_publications())
    imposed = any(starts_with_zdr(each, False) for each in (run.repository, *references))
    model = _model_for(saved, zdr=inherits_zdr or imposed or saved.zdr)

    def along(thread: Thread) -> None:
        thread.zdr |= inherits_zdr
        if limited_references(thread):  # Only a person may publish it, and that is no failure.
            run.publish = False
        thread.sealed_title = thread.key.seal(record.masker_for(thread).mask(saved.name))
        said = Notice(text=_STARTED_BY[Run.Cause(run.cause)].format(run.user.display_name))
        record.add_events(thread, [said], "zdr", "sealed_title")

    prompt, room = saved.prompt, prompts.room_in(model) // 2
    if plan.ci_logs:
        prompt = prompts.with_failed_jobs(prompt, plan.ci_logs, room)
    if message is not None:
        # Masked before it is cut, which could leave half a secret.
        masked = record.masker_for(_stand_in(run)).mask(message)
        prompt = prompts.with_webhook_message(prompt, masked, room)
    return start_thread(
        run.user,
        run.repository,
        model,
        prompt,
        branch=saved.branch,
        rules=saved.rules,
        zdr=saved.zdr,
        along=along,
        references=references,
    )


def _model_for(saved: SavedTask, *, zdr: bool) -> Model:
    offered = [saved.model] if saved.model else list(offered_models(saved.team))
    if not offered:
        raise TreadleError("The team has no model. An admin can connect one in Settings.")
    for model in offered:
        if model.provider.fit_for_zdr or not zdr:
            return model
    raise TreadleError(unapproved(offered[0].provider))
