"""The further repositories that a thread may read."""

from django.db import models

from webapp.repos.models import Repository
from webapp.threads.models.thread import Thread


class Reference(models.Model):
    """It outlives an erasure, since it also decides who may see the receipt."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="references")
    repository = models.ForeignKey(Repository, models.PROTECT, related_name="references")
    folder = models.CharField(max_length=120)
    """The name of its folder in the sandbox."""
    commit = models.CharField(max_length=64, blank=True)
    """The tip of its default branch when a worker first fetched it for the task."""

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["thread", "repository"], name="one_reference")
        ]
