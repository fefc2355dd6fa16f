from datetime import datetime
from typing import Literal
from urllib.parse import urlsplit

from django.db import models
from django.utils import timezone

from webapp.accounts.models import Team
from webapp.notifications.models import OutboxRow
from webapp.sealing import SecretField
from webapp.threads.models import Thread

TEST = "webhook.test"


class Webhook(models.Model):
    """An address to which a team's outcomes are posted."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="webhooks")
    name = models.CharField(max_length=100)
    url = SecretField()
    """Sealed, since many receivers have a key in their path."""
    secret = SecretField()
    old_secret = SecretField(default="")
    """It signs as well until `old_secret_until`, so that the receiver can change at leisure."""
    old_secret_until = models.DateTimeField(null=True)
    include_limited = models.BooleanField(default=False)
    enabled = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    @property
    def shown_url(self) -> str:
        parts = urlsplit(self.url)
        rest = "/…" if parts.path.strip("/") or parts.query else ""
        return f"{parts.scheme}://{parts.netloc}{rest}"

    def secrets_at(self, moment: datetime) -> list[str]:
        overlaps = self.old_secret_until is not None and moment < self.old_secret_until
        return [self.secret, self.old_secret] if overlaps else [self.secret]


class Delivery(OutboxRow):
    """One message to one webhook. It holds no content: a task's title is added as it is sent."""

    # Rows are added as a turn ends. With constraints, removing a webhook at that moment would fail
    # the turn, and one attempt's worker would wait for another attempt's lock.
    webhook = models.ForeignKey(
        Webhook, models.CASCADE, related_name="deliveries", db_index=False, db_constraint=False
    )
    thread = models.ForeignKey(
        Thread, models.CASCADE, null=True, related_name="+", db_constraint=False
    )
    type = models.CharField(max_length=40)
    data = models.JSONField(default=dict)
    attempts = models.PositiveIntegerField(default=0)
    tried_at = models.DateTimeField(null=True)
    status_code = models.PositiveSmallIntegerField(null=True)
    """The receiver's answer to the latest attempt, if it gave one."""

    class Meta:
        indexes = [
            models.Index(fields=["webhook", "-created_at", "-id"], name="deliveries_of_webhook")
        ]

    @property
    def message_id(self) -> str:
        return f"msg_{self.pk.hex}"

    @property
    def state(self) -> Literal["pending", "retrying", "delivered", "failed"]:
        if self.due_at:
            return "retrying" if self.problem else "pending"
        return "failed" if self.problem else "delivered"
