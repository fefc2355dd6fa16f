"""Works out what a task's Publish tab shows."""

from enum import StrEnum, auto

from webapp.pulls.models import Publication, publication_of
from webapp.pulls.wording import touched_guards
from webapp.reviews.second import report_on_task
from webapp.threads.models import Thread
from webapp.threads.results.outcome import has_checks

# The CSS classes of a CI job's badge, by the job's state.
_JOB_CLASSES = {
    "passed": "status completed",
    "pending": "status running",
    "failed": "status failed",
    "warning": "status pill warning",
}


class State(StrEnum):
    """Says that the task can be published now, or why it cannot."""

    UNPICKED = auto()
    CLOSED = auto()
    MERGED = auto()
    FROM_FORK = auto()
    WORKING = auto()
    UNRECORDED = auto()
    UNCHANGED = auto()
    READY = auto()


def tab_context(thread: Thread) -> dict[str, object]:
    """Builds the context of `pulls/_publication.html`."""
    publication = publication_of(thread)
    commit = thread.commits.order_by("pk").last()
    is_newest = commit is not None and commit.is_current
    is_published = commit is not None and is_newest and commit.sha == publication.head
    return {
        "thread": thread,
        "publication": publication,
        "state": state_of(thread, publication),
        "button": _button_label(thread, publication, is_published),
        "commit": commit,
        "proof": commit.proof if commit else None,
        "screenshots": commit.screenshots if commit else None,
        "review": report_on_task(thread),
        "is_newest": is_newest,
        "is_published": is_published,
        "can_check": not (thread.under_way or thread.has_unsaved_work) and has_checks(thread),
        "jobs": [(job, _JOB_CLASSES.get(job.state, "status")) for job in publication.jobs()],
        "can_fix_ci": _can_fix_ci(thread, publication),
        "earlier": thread.publications.exclude(pk=publication.pk or 0).exclude(number=None),
        "touched": touched_guards(thread.changed_files()),
    }


def state_of(thread: Thread, publication: Publication) -> State:
    """Picks the first state that applies. After a failed attempt, people can still try again."""
    if not thread.can_continue:
        return State.UNPICKED
    if publication.state == "closed" and not publication.from_fork:
        return State.CLOSED
    if publication.state == "merged" and not publication.reason:
        return State.MERGED
    if publication.fork_refusal:
        return State.FROM_FORK
    if thread.under_way:
        return State.WORKING
    if thread.has_unrecorded_work:
        return State.UNRECORDED
    has_changes = thread.checkpoint and thread.checkpoint.files
    return State.READY if has_changes or publication.reason else State.UNCHANGED


def _button_label(thread: Thread, publication: Publication, is_published: bool) -> str:
    """Returns the text of the main button, or "" if there is nothing to publish."""
    if publication.held:
        return "Approve and publish"
    if publication.reason:
        return "Try again"
    if is_published:
        return ""
    if publication.head:
        return "Push the changes"
    return "Open a pull request" if thread.repository.connection_id else "Push branch"


def _can_fix_ci(thread: Thread, publication: Publication) -> bool:
    failed = any(job.state == "failed" for job in publication.jobs())
    failed &= thread.can_continue
    return failed and not (publication.has_ended or thread.under_way)
