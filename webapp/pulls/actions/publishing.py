"""Actions that users take on a thread's branch and pull request."""

from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, User
from webapp.providers.models import Model
from webapp.pulls import ci_logs, prompts
from webapp.pulls.models import Workflow, publication_of
from webapp.threads import record
from webapp.threads.actions import locked_for, require_picked, send_message
from webapp.threads.models import Job, Thread
from webapp.threads.results.outcome import has_checks


@transaction.atomic
def publish(user: User, thread: Thread, approve: str = "") -> None:
    """Queues a turn that publishes the task's changes.

    `approve` is the hash of the changes to protected paths that the user reviewed.
    """
    thread = _idle_for(user, thread)
    publication = publication_of(thread)
    if not ((thread.checkpoint and thread.checkpoint.files) or publication.reason):
        raise TreadleError("The task has changed nothing, so there is nothing to publish.")
    words = "asked to publish"
    if approve:
        if approve != publication.held:
            raise TreadleError("The protected files have changed since. Look at them again.")
        publication.change(approved=approve)
        audit(user, thread.team, "task.protected_paths_approved", thread.pk)
        words = "approved the changes to protected paths"
    if publication.state == "closed":
        publication.change(replace=True)
        words = f"asked for a new pull request in place of {publication.ref}"
    _queue(user, thread, Job.PUBLISH, words)


@transaction.atomic
def update_from_base(user: User, thread: Thread) -> None:
    thread = _idle_for(user, thread)
    if thread.workspace is None:
        raise TreadleError("The task has not begun yet. It will start from the newest commit.")
    _queue(user, thread, Job.UPDATE, f"asked to update from {publication_of(thread).base_branch}")


@transaction.atomic
def run_checks(user: User, thread: Thread) -> None:
    """Runs the checks again on the task's changes, without asking the agent or pushing."""
    thread = locked_for(user, thread)
    _require_idle(thread)
    if not (thread.checkpoint and thread.checkpoint.files):
        raise TreadleError("The task has changed nothing, so there is nothing to check.")
    if not has_checks(thread):
        raise TreadleError("The repository's environment names no checks. An admin can add some.")
    thread.commits.update(environment="")
    _queue(user, thread, Job.CHECK, "asked to run the checks")


def fix_ci(user: User, thread: Thread, model: Model | None = None) -> None:
    with transaction.atomic():
        require_picked(locked_for(user, thread))
    repository, seen = thread.repository, publication_of(thread)
    if seen.has_ended or not any(job.state == "failed" for job in seen.jobs()):
        raise TreadleError("No CI job has failed on the pull request.")
    room = prompts.room_in(model or thread.model)
    logs = ci_logs.of_failed(repository, seen.jobs(), room, record.masker_for(thread))
    with transaction.atomic():
        thread = _idle_for(user, thread)
        publication = publication_of(thread)
        publication.change(ci_fixed=[*publication.ci_fixed, seen.ci_commit])
        send_message(user, thread, prompts.about_ci(logs, room), model)


def save_workflow(user: User, workflow: Workflow, changed: list[str]) -> None:
    repository = workflow.repository
    require(user, repository.team, Role.ADMIN)
    workflow.due_at = timezone.now()
    workflow.save(update_fields=[*changed, "due_at"] if workflow.pk else None)
    audit(user, repository.team, "workflow.changed", repository.name, fields=changed)


def _idle_for(user: User, thread: Thread) -> Thread:
    thread = locked_for(user, thread)
    if thread.is_review:
        raise TreadleError("A review changes nothing. To fix a finding, start a task.")
    if thread.repository.is_sample or not thread.has_agent:
        raise TreadleError("This task has no remote to publish to. Download its patch.")
    require_picked(thread)
    if refusal := publication_of(thread).fork_refusal:
        raise TreadleError(refusal)
    _require_idle(thread)
    return thread


def _require_idle(thread: Thread) -> None:
    if thread.repository.detached:
        raise TreadleError(f"{thread.repository.name} is detached. An admin can attach it again.")
    if thread.under_way:
        raise TreadleError("A turn is under way. Wait for it, or stop it.")
    if thread.unsaved_calls:
        raise TreadleError("The latest work is not recorded yet. Retry the turn first.")
    if thread.unsaved_edits:
        raise TreadleError("Some edits by hand are not saved yet. Open the sandbox to save them.")


def _queue(user: User, thread: Thread, job: Job, words: str) -> None:
    record.queue_turn(thread, user, job)
    record.add_events(thread, [Notice(text=f"{user.display_name} {words}.")])
