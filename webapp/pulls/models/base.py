"""What the tables of a forge's issues and background jobs share."""

from django.db import models
from django.utils import timezone

from webapp.forges.protocol import Ref


class RetryableJob(models.Model):
    """A background job that reads from or writes to a forge. `jobs.py` runs and retries it."""

    due_at = models.DateTimeField(null=True, db_index=True)
    busy_until = models.DateTimeField(default=timezone.now)
    attempts = models.PositiveIntegerField(default=0)
    """The number of attempts since the last success."""
    problem = models.TextField(blank=True)

    class Meta:
        abstract = True


class Numbered(models.Model):
    """A row about an issue or a pull request, which `number` and `sign` name together."""

    sign = models.CharField(max_length=1, default="#", db_default="#")

    class Meta:
        abstract = True

    @property
    def ref(self) -> Ref:
        return Ref(self.number, self.sign)  # type: ignore[attr-defined]
