"""What review keeps about a thread. Flags, notes and entries go when the thread is erased."""

from decimal import Decimal

from django.db import models
from django.utils import timezone

from webapp.accounts.models import Team, User
from webapp.threads.models import Thread

ANY_RULE = "any"


class Rule(models.TextChoices):
    SECRET = "masked_secret", "Masked secret"
    HOST = "blocked_host", "Blocked host"
    DENIAL = "denied_approval", "Denied approval"
    DESTRUCTIVE = "destructive_command", "Destructive command"
    CI = "ci_edit", "CI files edited"
    TESTS = "removed_tests", "Tests removed"
    COST = "unusual_cost", "Unusual cost"


class State(models.TextChoices):
    OPEN = "open", "To review"
    ESCALATED = "escalated"
    APPROVED = "approved"


class Review(models.Model):
    """How far a thread has been read, and its place in the queue. It holds no content."""

    thread = models.OneToOneField(Thread, models.CASCADE, primary_key=True, related_name="review")
    team = models.ForeignKey(Team, models.CASCADE, related_name="+", db_index=False)
    due = models.BooleanField(default=True)
    """The thread may have events after `read_to`."""
    read_to = models.PositiveIntegerField(default=0)
    untidy = models.BooleanField(default=False)
    """Its entries are deleted, but SQLite's index still has their hashes."""
    flags_raised = models.PositiveIntegerField(default=0)
    flagged_cost = models.DecimalField(max_digits=18, decimal_places=8, default=Decimal)
    state = models.CharField(max_length=10, choices=State, blank=True)
    since = models.DateTimeField(default=timezone.now)
    """When it entered its state."""
    decided_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    class Meta:
        indexes = [
            models.Index(fields=["due"], condition=models.Q(due=True), name="review_due"),
            models.Index(fields=["untidy"], condition=models.Q(untidy=True), name="review_untidy"),
            models.Index(fields=["team", "state", "since", "thread"], name="review_queue"),
        ]


class Flag(models.Model):
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="raised_flags")
    rule = models.CharField(max_length=30, choices=Rule)
    event = models.PositiveIntegerField()
    sealed_detail = models.BinaryField()
    approved = models.BooleanField(default=False)

    @property
    def detail(self) -> str:
        return self.thread.key.text(self.sealed_detail)


class Mark(models.Model):
    """That a rule fired in a thread, in the list's order, so that a rare flag is quick to find."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="marks", db_index=False)
    team = models.ForeignKey(Team, models.CASCADE, related_name="+", db_index=False)
    rule = models.CharField(max_length=30)
    started_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["thread", "rule"], name="one_mark")]
        indexes = [
            models.Index(fields=["team", "rule", "-started_at", "-thread"], name="mark_list")
        ]


class Note(models.Model):
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="notes")
    event = models.PositiveIntegerField(null=True)
    """None for a note on the whole thread."""
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    sealed_text = models.BinaryField()

    @property
    def text(self) -> str:
        return self.thread.key.text(self.sealed_text)


class Entry(models.Model):
    """One event in the search index. The second migration adds each database's own index."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="search_entries")
    event = models.PositiveIntegerField()
    kind = models.CharField(max_length=10)
    tokens = models.TextField()
    """Keyed hashes, sorted, with spaces between them."""
    sealed_text = models.BinaryField(default=b"")
    """What was indexed, where the event itself does not hold it."""
