"""An eval, the commits that it looks at, and each model's run on those that become cases."""

import uuid

from django.db import models
from django.utils import timezone
from pydantic import BaseModel

from agent_worker.environment.checks import Check
from agent_worker.replay.scoring import Expected
from webapp.accounts.models import Team, User
from webapp.providers.models import Model
from webapp.repos.models import Repository, visible_repositories
from webapp.threads.models import Thread


class State(models.TextChoices):
    RUNNING = "running"
    STOPPED = "stopped"
    FINISHED = "finished"


class Verdict(models.TextChoices):
    """Whether a commit is a case, or else why it was passed over."""

    PENDING = "pending"
    CASE = "case"
    FIRST = "first", "It has no parent to start from"
    REVERT = "revert", "It restores earlier code, so its answer is in the history"
    NO_TESTS = "no_tests", "It changes no test file"
    ONLY_TESTS = "only_tests", "It changes only tests and their configuration"
    SUBMODULE = "submodule", "It moves a submodule"
    TOO_LARGE = "too_large", "It changes too many files to be one task"
    NO_MESSAGE = "no_message", "Nothing says what it is for"
    ANSWER_GIVEN = "answer_given", "Its description quotes the code that it adds"
    ANSWER_INSTALLED = "answer_installed", "The sandbox has a later copy of the code that it adds"
    NO_CHECKS = "no_checks", "No check was found that applies to it"
    SETUP_FAILS = "setup_fails", "The setup fails on its parent"
    NO_RESULTS = "no_results", "The checks give no complete results test by test"
    NOTHING_FIXED = "nothing_fixed", "No test fails before it and passes after it"
    FLAKY = "flaky", "The tests that it fixes gave other results when run again"


class Result(models.TextChoices):
    WAITING = "waiting"
    STARTED = "started", "Running"
    SOLVED = "solved"
    UNSOLVED = "unsolved", "Not solved"
    ERROR = "error", "Not scored"
    """The provider or Treadle failed, which says nothing about the model."""


SCORED = (Result.SOLVED, Result.UNSOLVED)


class Eval(models.Model):
    """Its row is the lock for starting and stopping its threads. It holds no content."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    team = models.ForeignKey(Team, models.PROTECT, related_name="evals")
    repository = models.ForeignKey(Repository, models.PROTECT, related_name="+")
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    payer = models.ForeignKey(User, models.PROTECT, related_name="+")
    """Who started it, or last resumed it."""
    created_at = models.DateTimeField(default=timezone.now)
    wanted = models.PositiveSmallIntegerField()
    """How many cases to look for."""
    entrants = models.ManyToManyField(Model, related_name="+")
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    why_stopped = models.TextField(blank=True)
    search = models.OneToOneField(Thread, models.PROTECT, related_name="searched_for")
    """Finds the cases. Its first turn reads the history, and each later one measures a commit."""
    search_started = models.BooleanField(default=False)
    """A turn of the search was queued, and how it ended has yet to be looked at."""

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["team"], condition=models.Q(state="running"), name="one_running_eval"
            )
        ]

    def get_absolute_url(self) -> str:
        return f"/evals/{self.pk}/"

    def cases(self) -> "models.QuerySet[Candidate]":
        return self.candidates.filter(verdict=Verdict.CASE)

    def runs(self) -> "models.QuerySet[Run]":
        return Run.objects.filter(case__eval=self).order_by("pk")

    def threads(self) -> models.QuerySet[Thread]:
        own = models.Q(pk=self.search_id) | models.Q(pk__in=self.runs().values("thread"))
        return Thread.objects.filter(own).order_by("created_at")

    def next_candidate(self) -> "Candidate | None":
        """Returns the commit to measure next, or None if there are enough cases or no commits."""
        if self.cases().count() >= self.wanted:
            return None
        return self.candidates.filter(verdict=Verdict.PENDING).order_by("pk").first()

    def is_searching(self) -> bool:
        return not self.candidates.exists() or self.next_candidate() is not None


class Task(BaseModel):
    """What a case asks for, and how it is scored."""

    prompt: str
    checks: list[Check]
    """As they were when it was measured, whatever an admin has saved since."""
    expected: Expected


class Candidate(models.Model):
    """A commit of the default branch. They are stored newest first."""

    eval = models.ForeignKey(Eval, models.CASCADE, related_name="candidates")
    thread = models.ForeignKey(Thread, models.PROTECT, related_name="+")
    """The eval's search, whose key seals its content. Backups go by this column."""
    commit = models.CharField(max_length=64)
    parent = models.CharField(max_length=64, blank=True)
    committed_at = models.DateTimeField()
    verdict = models.CharField(max_length=20, choices=Verdict, default=Verdict.PENDING)
    issues = models.JSONField(default=list)
    """The numbers of the issues that the agent is given in place of the message."""
    must_fix = models.PositiveIntegerField(default=0)
    must_keep = models.PositiveIntegerField(default=0)
    sealed_subject = models.BinaryField()
    sealed_task = models.BinaryField(default=b"")

    @property
    def task(self) -> Task:
        return Task.model_validate_json(self.thread.key.open(self.sealed_task))


class Run(models.Model):
    """One model's work on one case. Its content is in its thread."""

    case = models.ForeignKey(Candidate, models.CASCADE, related_name="runs")
    model = models.ForeignKey(Model, models.PROTECT, related_name="+")
    thread = models.OneToOneField(Thread, models.PROTECT, null=True, related_name="eval_run")
    result = models.CharField(max_length=10, choices=Result, default=Result.WAITING)
    is_retry = models.BooleanField(default=False)
    """It has ended in an error before."""
    agent_done = models.BooleanField(default=False)
    """Only the scoring is left, so the model is not asked again."""
    gave_up = models.BooleanField(default=False)
    """The agent ended at a limit or got stuck, and did not answer."""
    seconds = models.FloatField(default=0)
    """How long the agent worked, without the queue, the setup and the scoring."""
    fixed = models.PositiveIntegerField(default=0)
    broken = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["case", "model"], name="one_run")]


def visible_evals(user: User) -> models.QuerySet[Eval]:
    found = Eval.objects.filter(repository__in=visible_repositories(user))
    return found.select_related("team", "repository", "search", "created_by")
