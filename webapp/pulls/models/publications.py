"""A task's branch and pull request."""

from datetime import datetime

from django.db import models

from agent_worker.workspace.remote import TASK_BRANCHES
from webapp.forges.protocol import Job
from webapp.lib.db.prepared import rows_where
from webapp.pulls.models.base import Numbered, RetryableJob
from webapp.repos.models import Repository
from webapp.threads.models import Thread, Turn


class PublishRetry(RetryableJob):
    """The next try at publishing, after one that failed."""

    thread = models.OneToOneField(Thread, models.CASCADE, related_name="+")
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="+")
    """The turn in which publishing failed, or the latest turn queued to retry it."""
    count = models.PositiveSmallIntegerField(default=0)
    """How many turns were queued."""

    @property
    def repository(self) -> Repository:
        return self.thread.repository


class Publication(Numbered, RetryableJob):
    """A thread's branch and pull request. Its job is the next check of their state and CI."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="publications")
    branch = models.TextField()
    target = models.TextField(blank=True)
    """The pull request's base branch. Empty for the branch that the thread began on."""
    head = models.CharField(max_length=64, blank=True)
    """The branch's newest commit whose changes the thread has."""
    in_pull = models.CharField(max_length=64, blank=True)
    """The newest `head` that the pull request is known to hold. A push can miss its merge."""
    seen = models.CharField(max_length=64, blank=True)
    """A fork's commit at a writer's latest request. The thread takes in no other."""
    pushed_at = models.DateTimeField(null=True)
    issue = models.PositiveIntegerField(null=True)
    """The issue that the pull request closes."""
    number = models.PositiveIntegerField(null=True)
    url = models.TextField(blank=True)
    state = models.CharField(max_length=10, blank=True)
    is_draft = models.BooleanField(default=False)
    adopted = models.BooleanField(default=False)
    """The thread began on an existing pull request, whose text it leaves alone."""
    foreign = models.BooleanField(default=False)
    """The adopted pull request is not Treadle's, so a review on it needs a mention."""
    inherited = models.BooleanField(default=False, db_default=False)
    """It goes on with the branch and pull request of a saved task's earlier run."""
    inherited_tree = models.CharField(max_length=64, blank=True, db_default="")
    """The files that the thread then began with, unless they had conflicts."""
    replace = models.BooleanField(default=False)
    """Since the pull request was closed, someone has asked for a new one."""

    # The commit that the pull request's text is about, and its verdict.
    described = models.CharField(max_length=64, blank=True)
    checks_passed = models.BooleanField(default=False)

    held = models.CharField(max_length=64, blank=True)
    """A hash of the changes to protected paths that wait for a person."""
    approved = models.CharField(max_length=64, blank=True)
    sealed_reason = models.BinaryField(default=b"")
    """Why the latest changes are not published."""

    ci_commit = models.CharField(max_length=64, blank=True)
    ci = models.JSONField(default=list)
    ci_fixed = models.JSONField(default=list)
    """The commits whose failed jobs were handed to the agent."""

    @property
    def repository(self) -> Repository:
        return self.thread.repository

    @property
    def base_branch(self) -> str:
        return self.target or self.thread.branch

    @property
    def from_fork(self) -> bool:
        return self.thread.is_on_a_fork

    @property
    def fork_refusal(self) -> str:
        """Returns why it cannot push to its fork, whatever the fork's author allows, or ""."""
        if not self.from_fork or self.state == "open":
            return ""
        why = f"whose pull request is {self.state}" if self.number else "from a copy of the task"
        return f"Treadle cannot push to a fork {why}. Download the patch from the task."

    @property
    def reason(self) -> str:
        return self.thread.key.text(self.sealed_reason)

    @property
    def has_ended(self) -> bool:
        return self.state in ("merged", "closed")

    def adds_nothing(self, thread: Thread) -> bool:
        """Says whether the thread has only what it inherited, and has never pushed."""
        tree = thread.checkpoint.tree if thread.checkpoint and self.inherited_tree else None
        return tree == self.inherited_tree and not self.pushed_at

    def jobs(self) -> list[Job]:
        return [Job(*each) for each in self.ci]

    def change(self, **fields: str | bytes | int | datetime | list[object] | None) -> None:
        """Saves only these fields, since turns and background jobs update different ones."""
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=fields)


def fork_branch(commit: str) -> str:
    """Returns a branch name for a fork's commit.

    It differs from the repository's own branches, because setups are cached by branch.
    """
    return f"fork/{commit[:12]}"


def publication_of(thread: Thread) -> Publication:
    """Returns the thread's current publication, or an unsaved one if it has none."""
    rows = rows_where(Publication, thread=thread)
    return rows[-1] if rows else next_publication(thread)


def next_publication(thread: Thread, issue: int | None = None) -> Publication:
    """Returns a new, unsaved publication.

    Its branch name holds none of the task's text, which must stay erasable.
    """
    earlier = len(rows_where(Publication, thread=thread))
    name = f"issue-{issue}" if issue else "task"
    branch = f"{TASK_BRANCHES}{name}-{thread.pk.hex[:8]}" + (f"-{earlier + 1}" if earlier else "")
    return Publication(thread=thread, branch=branch, issue=issue)
