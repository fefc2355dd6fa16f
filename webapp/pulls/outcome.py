"""Adds the state of a task's branch and pull request to its outcome."""

from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from agent_worker.proof.model import Proof
from webapp.lib.db.prepared import rows_where
from webapp.pulls.models import Publication, checked_commit
from webapp.threads import signals
from webapp.threads.models import Thread
from webapp.threads.results.outcome import Published


@receiver(signals.publication_asked)
def describe_publication(thread: Thread, **_: Any) -> Published:
    rows = rows_where(Publication, thread=thread)
    if not rows:
        return Published()
    current = rows[-1]
    return Published(
        held=bool(current.held) and current.state != "closed",
        refused=bool(current.sealed_reason),
        ci_failed=_has_failed_ci(current),
        ever_pushed=any(each.pushed_at for each in rows),
        lacks_edits=bool(current.pushed_at) and thread.was_edited and _is_behind(thread, current),
        adds_nothing=current.adds_nothing(thread),
    )


def _is_behind(thread: Thread, publication: Publication) -> bool:
    assert thread.checkpoint is not None
    pushed = thread.commits.filter(sha=publication.head)
    return not pushed.filter(checkpoint_tree=thread.checkpoint.tree).exists()


@receiver(signals.proof_asked)
def find_proof(thread: Thread, **_: Any) -> Proof | None:
    commit = checked_commit(thread)
    return commit.proof if commit else None


def _has_failed_ci(publication: Publication) -> bool:
    """Says whether CI has failed on the task's work.

    CI does not count on a branch that the task only read, or on a commit that it has since built
    on. It does count on a colleague's later commit, or their push would turn a failing pull request
    to done.
    """
    failed = any(job.state == "failed" for job in publication.jobs())
    if not (failed and publication.pushed_at) or publication.has_ended:
        return False
    pushed = publication.thread.commits.exclude(pushed_at=None)
    is_outdated = pushed.filter(parents__contains=publication.ci_commit).exists()
    return publication.ci_commit == publication.head or not (is_outdated or _has_heir(publication))


def _has_heir(publication: Publication) -> bool:
    """Says whether a saved task's later run has pushed to the branch, and so answers for its CI."""
    later = Publication.objects.filter(pk__gt=publication.pk, branch=publication.branch)
    return later.filter(inherited=True).exclude(pushed_at=None).exists()


@receiver(signals.outcome_changed)
def rewrite_comments(thread: Thread, **_: Any) -> None:
    thread.status_comments.update(due_at=timezone.now())
