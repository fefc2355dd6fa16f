"""What happens in a thread: its turns, steps, messages, questions and events."""

from typing import Self

from django.db import models
from django.utils import timezone

from webapp.accounts.models import User
from webapp.providers.models import Model
from webapp.threads.models.choices import Job, Status, Verdict
from webapp.threads.models.thread import Thread

PAUSE_KEY = "pause-"
"""Begins the key of a question that is about the turn's spending, and not about a call."""
REPAIR = "repair"
"""The cause of the steps that repair a setup. They are charged, but are not the agent's own."""


class TurnQuerySet(models.QuerySet["Turn"]):
    def requests(self) -> Self:
        """Selects the agent's turns, oldest first. Checking and publishing answer no request."""
        return self.filter(job=Job.AGENT).order_by("pk")

    def answered(self) -> Self:
        return self.requests().filter(outcome=Status.COMPLETED)

    def without_compactions(self) -> Self:
        return self.exclude(job__in=(Job.COMPACT, Job.EDIT)).order_by("pk")


class Turn(models.Model):
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="turns")
    started_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    payer = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    """Whose words the model last read, once someone else has steered the turn."""
    created_at = models.DateTimeField(default=timezone.now)
    job = models.CharField(max_length=10, choices=Job, default=Job.AGENT)
    worked_seconds = models.FloatField(default=0)
    outages = models.PositiveSmallIntegerField(default=0)
    """How often a failure of the database has ended a claim."""
    crashes = models.PositiveSmallIntegerField(default=0)
    paused_after_step = models.BigIntegerField(default=0)
    """The id of its last step before its latest pause."""
    outcome = models.CharField(max_length=20, choices=Status, blank=True)
    ended_at = models.DateTimeField(null=True)
    sealed_answer = models.BinaryField(default=b"")
    sealed_error = models.BinaryField(default=b"")
    # Where the thread stood at the turn's end, for a fork to start from.
    last_event = models.PositiveIntegerField(default=0)
    window = models.PositiveIntegerField(default=0)
    length = models.PositiveIntegerField(default=0)
    unread = models.PositiveIntegerField(default=0)
    verdict = models.CharField(max_length=10, choices=Verdict, default=Verdict.NONE)
    model = models.ForeignKey(Model, models.PROTECT, null=True, related_name="+", db_index=False)
    sealed_rules = models.BinaryField(default=b"")
    """Turns from 0.1 have neither this nor `model`. Read both through `results/past.py`."""

    objects = TurnQuerySet.as_manager()

    @property
    def is_request(self) -> bool:
        return self.job == Job.AGENT

    @property
    def doubts_results(self) -> bool:
        """Says whether someone has asked for the checks again, so that no earlier run may count."""
        return self.job == Job.CHECK

    @property
    def is_compaction(self) -> bool:
        return self.job == Job.COMPACT


class InboxMessage(models.Model):
    """A person's message on its way into the history, to which only the lease holder may add."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="inbox")
    author = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    """Pays for the steps that follow it. None leaves them with whoever pays now."""
    sealed_text = models.BinaryField()
    images = models.JSONField(default=list)
    compact = models.BooleanField(default=False)


class Question(models.Model):
    """An Approval event, kept where the worker can look its answer up."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="questions")
    key = models.CharField(max_length=30)
    answered = models.BooleanField(default=False)
    sealed_body = models.BinaryField()


class Event(models.Model):
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="events", db_index=False)
    number = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    sealed_body = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["thread", "number"], name="one_event")]


class Step(models.Model):
    """One answered request: its window's first `length` items. It holds no content."""

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="steps")
    payer = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    """None stands for whoever started the turn."""
    model = models.ForeignKey(Model, models.PROTECT, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    window = models.PositiveIntegerField()
    length = models.PositiveIntegerField()
    request_file = models.CharField(max_length=200, blank=True)
    """The whole request, if it was made on the side: for a compaction, description or repair."""
    cause = models.CharField(max_length=100, blank=True)
    """Why it does not extend the request before it. Empty if it does."""
    seconds = models.FloatField()
    cost = models.DecimalField(max_digits=18, decimal_places=8)
    input_tokens = models.BigIntegerField()
    cached_tokens = models.BigIntegerField()
    cache_write_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField()
    cut_short = models.BooleanField(default=False)
    """The reply was paid for, but stopped before its end, so none of it was kept."""
