"""A repository's settings for issues, and the requests that come from its forge."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from agent_worker.workspace.paths import CI_FILES
from webapp.forges.models import Connection
from webapp.providers.models import Model
from webapp.pulls.models.base import Numbered, RetryableJob
from webapp.repos.models import Repository
from webapp.threads.models import Thread

RUNS_PERIOD = timedelta(days=1)


class Workflow(RetryableJob):
    """A repository's settings for going from issue to pull request. Its job is the next poll."""

    due_at = models.DateTimeField(null=True, default=timezone.now)
    repository = models.OneToOneField(Repository, models.CASCADE, related_name="+")
    label = models.CharField(max_length=100, default="treadle")
    model = models.ForeignKey(Model, models.SET_NULL, null=True, blank=True, related_name="+")
    rivals = models.JSONField(default=list, blank=True)
    """The ids of the models that each make a further attempt at an issue."""
    publish_issues = models.BooleanField(default=True)
    review_pulls = models.BooleanField(default=False, db_default=False)
    """A writer's pull request is reviewed when it is opened or made ready."""
    protected_paths = models.TextField(blank=True, default="\n".join([*CI_FILES, "CODEOWNERS"]))
    ci_fixes = models.PositiveSmallIntegerField(default=0)
    runs_per_issue = models.PositiveSmallIntegerField(default=10)
    poll_seconds = models.PositiveIntegerField(default=30)
    polled_at = models.DateTimeField(null=True)
    hooks_arrive = models.BooleanField(default=False)

    @property
    def other_models(self) -> list[Model]:
        found = Model.objects.in_bulk(self.rivals)
        return [found[pk] for pk in self.rivals if pk in found]


def workflow_of(repository: Repository) -> Workflow:
    """Returns the repository's workflow, or an unsaved one with the defaults."""
    found = Workflow.objects.filter(repository=repository).first()
    return found or Workflow(repository=repository)


class Delivery(Numbered, RetryableJob):
    """A notice from a webhook or a poll that something has happened on an issue."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    repository = models.ForeignKey(Repository, models.CASCADE, null=True, related_name="+")
    key = models.CharField(max_length=100)
    event = models.CharField(max_length=100)
    number = models.PositiveIntegerField(null=True)
    since = models.DateTimeField(default=timezone.now)
    received_at = models.DateTimeField(default=timezone.now, db_index=True)
    repeats = models.PositiveIntegerField(default=0)
    outcome = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["connection", "key"], name="one_delivery")]
        verbose_name_plural = "deliveries"


class Trigger(Numbered):
    """A label, mention or review that was meant for Treadle. It holds none of its text."""

    AWAITS_PICK = "Kept for the attempt that will be picked."
    AUTOMATIC = "automatic review"
    """The kind of a code review that nobody asked for."""

    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="triggers")
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    number = models.PositiveIntegerField()
    key = models.CharField(max_length=100)
    kind = models.CharField(max_length=20)
    person_id = models.CharField(max_length=50)
    login = models.CharField(max_length=200)
    email = models.CharField(max_length=300)
    created_at = models.DateTimeField(default=timezone.now)
    outcome = models.TextField(blank=True)
    awaits_link = models.BooleanField(default=False)
    thread = models.ForeignKey(Thread, models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["repository", "sign", "number", "key"], name="one_trigger"
            )
        ]
