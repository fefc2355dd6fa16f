"""The sandbox that a worker keeps for a thread between its turns."""

from django.db import models

from webapp.threads.models.thread import Thread


class KeptSandbox(models.Model):
    """Says which worker has a thread's sandbox. Whoever changes its owner locks the thread first.

    While it has an owner, no other worker claims the thread's turns.
    """

    class State(models.TextChoices):
        REQUESTED = "requested"
        OPENING = "opening"
        OPEN = "open"
        ENDED = "ended"

    thread = models.OneToOneField(Thread, models.CASCADE, primary_key=True, related_name="sandbox")
    state = models.CharField(max_length=10, choices=State, db_index=True)
    worker = models.CharField(max_length=64, blank=True)
    """The process that owns it. Empty unless it is opening or open."""
    lease = models.UUIDField(null=True)
    lease_expires = models.DateTimeField(null=True)
    """When the sweeper gives up on its owner, or on the request for one."""
    end_requested = models.BooleanField(default=False)
    being_edited = models.BooleanField(default=False)
    """A person may have changed its files since the last checkpoint."""
    sealed_reason = models.BinaryField(default=b"")
    """Why it ended, or did not open."""


class ModelNotice(models.Model):
    """News for the model's next step. Unlike a message in the inbox, it asks for no answer."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="model_notices")
    sealed_text = models.BinaryField()
