"""What Treadle has written on a forge, or still has to."""

from django.db import models
from django.utils import timezone

from webapp.pulls.models.base import Numbered, RetryableJob
from webapp.repos.models import Repository
from webapp.threads.models import Thread


class PostingJob(RetryableJob):
    late_posts = models.PositiveSmallIntegerField(default=0)
    """Writes by workers that had lost the job, whose copies are still to be taken back."""

    class Meta(RetryableJob.Meta):
        abstract = True


class StatusComment(Numbered, PostingJob):
    """Treadle's one comment about a task on an issue, or about why it started none."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    number = models.PositiveIntegerField()
    thread = models.ForeignKey(Thread, models.CASCADE, null=True, related_name="status_comments")
    refusal = models.TextField(blank=True)
    """Why the latest request was not taken."""
    comment_id = models.CharField(max_length=50, blank=True)
    written = models.CharField(max_length=64, blank=True)
    """A hash of its text."""


class Reply(Numbered, PostingJob):
    """The pending or sent reply to a line comment of a review."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="replies")
    number = models.PositiveIntegerField()
    reply_to = models.TextField()
    ordinal = models.PositiveIntegerField()
    """The number by which the model refers to the comment."""
    after_event = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    tried = models.BooleanField(default=False)
    """A post was attempted, so the reply may be on the forge already."""
    sent = models.BooleanField(default=False)

    @property
    def repository(self) -> Repository:
        return self.thread.repository


class ReviewPost(PostingJob):
    """A code review of a pull request. Its job posts each round, and starts one after a push."""

    thread = models.OneToOneField(Thread, models.CASCADE, related_name="+")
    posted_round = models.BigIntegerField(default=0)
    unasked_round = models.BigIntegerField(default=0)
    """The latest round that a push started. It is posted only if it has news."""
    failures = models.PositiveSmallIntegerField(default=0)
    note = models.TextField(blank=True)
    """Why the pull request's newest commit is not being reviewed."""

    @property
    def repository(self) -> Repository:
        return self.thread.repository

    def change(self, **fields: str | int) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=fields)
