"""The tables of code reviews. Every `sealed_` column is under the key of the review's thread."""

from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property
from pydantic import BaseModel

from agent_worker.proof.model import Proof
from agent_worker.review.findings import SEVERITIES, Finding
from webapp.lib.db.prepared import rows_where
from webapp.providers.models import Model
from webapp.repos.models import Repository
from webapp.threads.models import Thread, Turn, Verdict

MAX_FIX_ROUNDS = 5


class ReviewSettings(models.Model):
    repository = models.OneToOneField(Repository, models.CASCADE, related_name="+")
    model = models.ForeignKey(Model, models.SET_NULL, null=True, blank=True, related_name="+")
    least_severity = models.CharField(
        max_length=20, choices=list(SEVERITIES.items()), default="blocking"
    )
    """Findings below it are shown in Treadle, and are not posted."""
    reviews_own_changes = models.BooleanField(default=False)
    fix_rounds = models.PositiveSmallIntegerField(default=2)
    """How often in one turn the blocking findings on Treadle's own change go back to the agent."""

    class Meta:
        verbose_name_plural = "review settings"


def settings_of(repository: Repository) -> ReviewSettings:
    """Returns the repository's settings, or unsaved ones with the defaults."""
    found = rows_where(ReviewSettings, repository=repository.pk)
    return found[0] if found else ReviewSettings(repository=repository)


class Review(models.Model):
    """What a review's thread is about: a pull request, a person's branch, or a task's change."""

    thread = models.OneToOneField(Thread, models.CASCADE, related_name="code_review")
    number = models.PositiveIntegerField(null=True, db_index=True)
    url = models.TextField(blank=True)
    """The pull request's address."""
    sealed_branch = models.BinaryField(default=b"")
    """The branch of a checkout. It may never have been pushed, so its name is content."""
    task = models.ForeignKey(Thread, models.SET_NULL, null=True, related_name="second_reviews")
    pull_head = models.CharField(max_length=64, blank=True, db_default="")
    """The pull request's newest commit, when Treadle last looked."""

    @property
    def branch(self) -> str:
        return self.thread.key.text(self.sealed_branch)

    @property
    def newer_head(self) -> str:
        """Returns the pull request's newest commit if the latest round is about another, or ""."""
        latest = latest_round(self.thread) if self.pull_head else None
        return self.pull_head if latest and latest.head != self.pull_head else ""


class RoundContent(BaseModel):
    description: str = ""
    request: str = ""
    """What the person who asked wants looked at."""
    summary: str = ""
    """The model's answer."""
    proof: Proof | None = None
    notes: list[str] = []
    """What could not be read or measured, in Treadle's words."""
    unread: list[str] = []
    """The files of whose diff the model has not been given all."""
    since: str = ""
    """The earlier head. Empty if the whole diff was due."""
    page_characters: int = 0
    """The size of the diff's pages. It is 0 until the model has been given its request."""
    pages_read: list[int] = []
    was_reminded: bool = False
    has_verdict: bool = False
    """The model reported a finding, or said that it found none."""


class Round(models.Model):
    """The review of one head commit. One that is overtaken by a later one never finishes."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="rounds")
    head = models.CharField(max_length=64)
    base_branch = models.TextField()
    base = models.CharField(max_length=64, blank=True)
    """The merge base, once a worker has found it."""
    base_tip = models.CharField(max_length=64, blank=True)
    """The commit that the repository's instructions are read from."""
    task_tree = models.CharField(max_length=64, blank=True)
    """For a task's own change, its checkpoint's tree. Signing gives the commit another id."""
    is_uploaded = models.BooleanField(default=False)
    """Its commits are in a file of the thread, since the remote may lack them."""
    created_at = models.DateTimeField(default=timezone.now)
    turn = models.ForeignKey(Turn, models.SET_NULL, null=True, related_name="+")
    """The latest turn that worked on it."""
    finished_at = models.DateTimeField(null=True)
    is_whole = models.BooleanField(default=False)
    """It has finished, and the model was given all of the diff."""
    verdict = models.CharField(max_length=10, choices=Verdict, default=Verdict.NONE)
    handed_back_in = models.ForeignKey(Turn, models.SET_NULL, null=True, related_name="+")
    """The turn of the reviewed task that got its blocking findings."""
    sealed_content = models.BinaryField(default=b"")

    @cached_property
    def content(self) -> RoundContent:
        return RoundContent.model_validate_json(self.thread.key.text(self.sealed_content) or "{}")

    @property
    def pack_file(self) -> str:
        return f"commits-{self.pk}"

    def store(self) -> None:
        """Saves the row, with any changes to `content`."""
        self.sealed_content = self.thread.key.seal(self.content.model_dump_json())
        self.save()


class StoredFinding(models.Model):
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="findings")
    number = models.PositiveIntegerField()
    round = models.ForeignKey(Round, models.CASCADE, related_name="findings")
    """The round in which it is news. If that one is overtaken, the next takes it over."""
    resolved_in = models.ForeignKey(Round, models.SET_NULL, null=True, related_name="resolved")
    blocks = models.BooleanField()
    sealed_body = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["thread", "number"], name="one_finding")]

    @cached_property
    def finding(self) -> Finding:
        return Finding.model_validate_json(self.thread.key.open(self.sealed_body))


def latest_round(thread: Thread) -> Round | None:
    return thread.rounds.order_by("pk").last()


def findings_of(thread: Thread) -> list[Finding]:
    return [row.finding for row in thread.findings.order_by("number")]


def review_of_pull(repository: Repository, number: int) -> Thread | None:
    """Returns the thread of a pull request's latest review, unless that has been erased."""
    found = repository.threads.filter(code_review__number=number, erased_at=None)
    return found.order_by("created_at").last()


def second_review_of(task: Thread) -> Thread | None:
    """Returns the thread in which a second model reviews a task's changes."""
    found = Thread.objects.filter(code_review__task=task, erased_at=None)
    return found.order_by("created_at").last()
