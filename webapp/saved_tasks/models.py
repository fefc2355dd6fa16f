"""Saved tasks, their repositories, and the record of their runs."""

import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone

from agent_worker.rules import Rules
from webapp.accounts.models import Team, User, teams_of
from webapp.providers.models import Model
from webapp.pulls.models import Publication
from webapp.repos.models import Repository, visible_repositories
from webapp.sealing import SecretField
from webapp.threads.models import Thread


class Scheme(models.TextChoices):
    """How a webhook's sender proves that it knows the secret."""

    STANDARD = "standard", "Standard Webhooks"
    HMAC = "hmac", "HMAC of the body (Grafana, Sentry, PagerDuty)"
    BEARER = "bearer", "Bearer token, unsigned (Alertmanager)"


class SavedTask(models.Model):
    """A prompt with its options.

    It outlives the threads that it starts, so its text is sealed under the instance's key.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    team = models.ForeignKey(Team, models.CASCADE, related_name="+")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    """Whoever last changed or resumed it. The schedule and the webhook act as this person."""
    created_at = models.DateTimeField(default=timezone.now)
    version = models.PositiveIntegerField(default=0)
    """Counts the edits, so that nobody runs a prompt that has changed since their page loaded."""

    name = SecretField()
    prompt = SecretField()
    rules_json = SecretField(default="{}")
    repositories: "models.ManyToManyField[Repository, Target]" = models.ManyToManyField(
        Repository, through="Target", related_name="+"
    )
    references = models.ManyToManyField(Repository, related_name="+")
    branch = models.TextField(blank=True)
    model = models.ForeignKey(Model, models.PROTECT, null=True, related_name="+")
    """None stands for the team's first model that fits."""
    zdr = models.BooleanField(default=False)
    publish = models.BooleanField(default=True)
    only_if_red = models.BooleanField(default=False)

    schedule = models.CharField(max_length=200, blank=True)
    """A cron line, or one of `cron.CHOICES`."""
    time_zone = models.CharField(max_length=100, default="UTC")
    next_run_at = models.DateTimeField(null=True, db_index=True)
    fired_at = models.DateTimeField(null=True)
    paused = models.TextField(blank=True)
    """Why neither the schedule nor the webhook starts it. Empty if they do."""

    webhook_scheme = models.CharField(max_length=10, choices=Scheme, blank=True)
    webhook_secret = SecretField(blank=True)
    webhook_refusal = models.TextField(blank=True)
    """When and why an authentic message was last turned away, unless one was taken since."""

    def get_absolute_url(self) -> str:
        return f"/saved/{self.pk}/"

    @property
    def webhook_url(self) -> str:
        return f"{settings.SITE_URL}/hooks/saved/{self.pk}/"

    @property
    def rules(self) -> Rules:
        return Rules.model_validate_json(self.rules_json)

    @rules.setter
    def rules(self, rules: Rules) -> None:
        self.rules_json = rules.model_dump_json()

    @property
    def starts_by_itself(self) -> bool:
        return bool(self.schedule or self.webhook_scheme)


class Target(models.Model):
    """A repository in which a saved task runs."""

    saved_task = models.ForeignKey(SavedTask, models.CASCADE, related_name="targets")
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    paused = models.BooleanField(default=False)
    counted_after = models.BigIntegerField(default=0)
    """The id of the last run whose failure no longer counts towards a pause."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["saved_task", "repository"], name="one_target")
        ]


class Run(models.Model):
    """One start of a saved task in one repository, or the reason why there was none."""

    class Cause(models.TextChoices):
        SCHEDULE = "schedule"
        WEBHOOK = "webhook"
        MANUAL = "manual"

    class State(models.TextChoices):
        STARTED = "started"
        SKIPPED = "skipped"
        FAILED = "failed"

    saved_task = models.ForeignKey(SavedTask, models.CASCADE, related_name="runs")
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    cause = models.CharField(max_length=10, choices=Cause)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True)
    """The time of the schedule that it stands for."""
    state = models.CharField(max_length=10, choices=State, default=State.STARTED)
    reason = SecretField(blank=True)
    thread = models.OneToOneField(Thread, models.CASCADE, null=True, related_name="+")
    branch = models.TextField(blank=True)
    publish = models.BooleanField(default=False)
    commit = models.CharField(max_length=64, blank=True)
    """The commit whose CI was looked at, for a task that runs only if that is red."""
    awaits_count = models.BooleanField(default=False, db_index=True)
    """`pausing.count_failures` has yet to see how it ended."""

    def series(self) -> "models.QuerySet[Run]":
        """Selects the other runs that share a pull request with this one.

        Each message to a webhook is about something else, so its run shares nothing.
        """
        runs = Run.objects.filter(saved_task=self.saved_task_id, repository=self.repository_id)
        if self.cause == self.Cause.WEBHOOK:
            return runs.none()
        default = {"", self.repository.default_branch}
        runs = runs.filter(branch__in=default if self.branch in default else [self.branch])
        return runs.exclude(cause=self.Cause.WEBHOOK).exclude(pk=self.pk)

    def earlier_publications(self) -> list[Publication]:
        """Lists the branches that it may have to continue, newest first.

        These are the series' open pull requests, and its latest branch in any state, since that
        may have been reopened. Their rows outlive an erasure.
        """
        pushed = Publication.objects.filter(thread__in=self.series().values("thread"))
        pushed = pushed.exclude(head="").select_related("thread").order_by("-pk")
        newest: dict[str, Publication] = {}
        for each in (*pushed[:1], *pushed.filter(state="open")):
            newest.setdefault(each.branch, each)
        return list(newest.values())


class Receipt(models.Model):
    """A message that a webhook has taken, kept so that it is not taken again."""

    saved_task = models.ForeignKey(SavedTask, models.CASCADE, related_name="receipts")
    digest = models.CharField(max_length=64)
    """A hash of its id or body, keyed with the webhook's secret."""
    received_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["saved_task", "digest"], name="one_receipt")]


def visible_saved_tasks(user: User) -> models.QuerySet[SavedTask]:
    """Selects the saved tasks of which the user may see every repository."""
    hidden = Repository.objects.exclude(pk__in=visible_repositories(user))
    found = SavedTask.objects.filter(team__in=teams_of(user))
    found = found.exclude(repositories__in=hidden).exclude(references__in=hidden)
    return found.select_related("team", "owner", "model")


def locked(saved: SavedTask) -> SavedTask:
    """Reads it again, and locks its row until the transaction ends."""
    return SavedTask.objects.select_for_update().get(pk=saved.pk)
