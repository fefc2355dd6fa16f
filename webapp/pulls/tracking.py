"""Follows a pull request on its forge: whether it is open, and what its CI says."""

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from webapp.forges.protocol import ForgeError, Job, Pull
from webapp.pulls.actions import fix_ci
from webapp.pulls.commit_status import write_status
from webapp.pulls.models import Publication, workflow_of
from webapp.threads import record
from webapp.threads.live import announce
from webapp.threads.models import Status
from webapp.threads.results import outcome

LONGEST_PAUSE_SECONDS = 3600


def track(publication: Publication) -> float | None:
    thread, repository = publication.thread, publication.thread.repository
    assert publication.number
    if thread.unpicked and not thread.listed:  # One attempt follows the pull request for all.
        return None
    forge, workflow = repository.forge(), workflow_of(repository)
    pull = forge.pull(repository.name, publication.number)
    note_pull(publication, pull)
    if publication.has_ended:
        return None
    jobs = forge.jobs(repository.name, pull.head_commit)
    with transaction.atomic():
        locked = record.lock(thread)
        publication.change(ci_commit=pull.head_commit, ci=list(jobs))
        outcome.refresh(locked)
    if _wants_fix(publication, jobs, workflow.ci_fixes) and thread.turn:
        try:
            fix_ci(thread.turn.started_by, thread)
        except ForgeError:
            raise
        except (PermissionDenied, TreadleError):
            pass  # A lost role or a spent budget must not end the tracking.
    write_status(publication)
    # Check less and less often. CI ends soon after a push, and webhooks or polls report the rest.
    age = timezone.now() - (publication.pushed_at or thread.created_at)
    return min(max(age.total_seconds() / 10, workflow.poll_seconds), LONGEST_PAUSE_SECONDS)


def _wants_fix(publication: Publication, jobs: list[Job], most: int) -> bool:
    thread, states = publication.thread, {job.state for job in jobs}
    return (
        "failed" in states
        and "pending" not in states
        and len(publication.ci_fixed) < most
        and publication.ci_commit not in publication.ci_fixed
        and thread.status == Status.COMPLETED
        and not (thread.erased_at or outcome.unfinished_turn(thread))
        and thread.commits.filter(sha=publication.ci_commit, offered=True).exists()
    )


@transaction.atomic
def note_pull(publication: Publication, pull: Pull) -> None:
    thread = record.lock(publication.thread)
    before = thread.publications.values_list("state", flat=True).get(pk=publication.pk)
    if before == "merged":  # A merge is final, so any other answer is stale.
        pull = pull._replace(state="merged")
    publication.change(
        number=pull.number,
        sign=pull.sign,
        url=pull.url,
        state=pull.state,
        is_draft=pull.draft,
        target=pull.base_branch,
    )
    if before == pull.state:
        return
    publication.change(replace=False)
    if not thread.publications.filter(pk__gt=publication.pk).exists():
        thread.pull_state = pull.state
    own = thread.publications.filter(adopted=False, inherited=False).exclude(number=None)
    thread.opened_pulls, thread.merged_pulls = own.count(), own.filter(state="merged").count()
    thread.save(update_fields=["pull_state", "opened_pulls", "merged_pulls"])
    if before and not thread.erased_at:
        verb = "reopened" if pull.state == "open" else pull.state
        record.add_events(thread, [Notice(text=f"{pull.ref.as_pull.capitalize()} was {verb}.")])
    outcome.refresh(thread)
    announce.thread_changed(thread, in_list=True)
