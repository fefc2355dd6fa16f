from django.db import models
from django.utils import timezone

from webapp.accounts.models import User
from webapp.threads.models import InboxMessage, Thread, Turn


class Upload(models.Model):
    """Changes that a person has sent from a checkout. The thread's next turn merges them."""

    class State(models.TextChoices):
        WAITING = "waiting"
        MERGED = "merged"
        REFUSED = "refused"

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="uploads")
    author = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    message = models.ForeignKey(InboxMessage, models.SET_NULL, null=True, related_name="+")
    """The follow-up that they came with, until the model has read it. None in a new task."""
    event = models.PositiveIntegerField(default=0)
    """The number of that follow-up's event."""
    turn = models.ForeignKey(Turn, models.SET_NULL, null=True, related_name="uploads")
    """The turn that merged or refused them."""
    merged_tree = models.CharField(max_length=64, blank=True)
    """The task's files once these were merged in."""
    created_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    base = models.CharField(max_length=64, blank=True)
    """The checkout's newest commit that the remote has too. Empty if the repository is."""
    head = models.CharField(max_length=64, blank=True)
    tree = models.CharField(max_length=64)
    since = models.CharField(max_length=64, blank=True)
    """The files that the checkout and the task last had in common, if not those of `base`."""

    @property
    def pack_file(self) -> str:
        return f"upload-{self.pk}"
