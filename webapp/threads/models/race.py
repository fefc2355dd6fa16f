"""A task with several attempts, each of which is a thread."""

import uuid

from django.db import models

from agent_worker.errors import TreadleError
from webapp.accounts.models import User
from webapp.threads.models.choices import ACTIVE, Outcome, Status

MAX_ATTEMPTS = 4


class NeedsPick(TreadleError):
    """Raised for what can be done only once one of a task's attempts is picked."""


class Race(models.Model):
    """What the attempts at one task share. It holds no content.

    Its id is the task's id. Lock its row after those of its threads, never before.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    size = models.PositiveSmallIntegerField()
    branch = models.TextField(blank=True)
    base_commit = models.CharField(max_length=64, null=True)  # noqa: DJ001
    """None until a worker has looked it up, and empty if the repository was empty."""
    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED)
    outcome = models.CharField(max_length=20, choices=Outcome, default=Outcome.QUEUED)
    """With `status`, how the whole task stands until the pick. `threads/races.py` keeps both."""
    comparing = models.BooleanField(default=False)
    """Its attempts have ended and are being compared, so the task still counts as working."""
    stopped = models.BooleanField(default=False)
    """All its attempts were stopped at once, and none has been retried since."""
    picked = models.PositiveSmallIntegerField(null=True)
    """The number of the attempt that was picked."""
    picked_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """None where Treadle picked."""
    picked_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=models.Q(comparing=True), name="race_comparing")
        ]

    def get_absolute_url(self) -> str:
        """Returns the address of the page that sets the attempts side by side."""
        return f"/tasks/{self.pk}/attempts/"

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def under_way(self) -> bool:
        return self.active or self.status == Status.WAITING
