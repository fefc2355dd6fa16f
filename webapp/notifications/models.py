"""What people want to be told, and what is still to be sent. No table here holds content."""

import uuid

from django.db import models
from django.utils import timezone

from webapp.accounts.models import Team, User


class Kind(models.TextChoices):
    NEEDS_YOU = "needs_you", "Needs you"
    FAILED = "failed", "Failed"
    READY = "ready", "Ready for review"


class Preference(models.Model):
    """The channel that a person has chosen for one kind of notification."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=20, choices=Kind)
    channel = models.CharField(max_length=20)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "kind"], name="one_preference")]


class LastNews(models.Model):
    """The key of a task's latest news, so that the same news is not told twice."""

    task_id = models.UUIDField(primary_key=True)
    key = models.CharField(max_length=100)


class OutboxRow(models.Model):
    """Something that `outbox.py` sends, and tries again if that fails."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    """When to try next. None once it has been sent or given up."""
    claim = models.UUIDField(null=True)
    """Set while a worker is sending it. The claim expires at `due_at`."""
    failures = models.PositiveSmallIntegerField(default=0)
    problem = models.CharField(max_length=500, blank=True)
    """Why the latest attempt failed."""

    class Meta:
        abstract = True


class Notification(OutboxRow):
    """A message that is owed to a person. Its words are made when it is sent."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    team = models.ForeignKey(Team, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=20, choices=Kind)
    channel = models.CharField(max_length=20)
    topic = models.CharField(max_length=30)
    """Names the function that makes its words. See `sending.topic`."""
    about = models.CharField(max_length=100, db_index=True)
    """The id of the task, or of whatever else the topic is about."""
