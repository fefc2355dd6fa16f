from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone
from pydantic import TypeAdapter

from agent_worker.environment.checks import CheckResult
from agent_worker.proof.model import Proof
from agent_worker.proof.runs import Run
from agent_worker.proof.screenshots import Screenshots
from agent_worker.workspace.paths import CI_FILES
from agent_worker.workspace.remote import TASK_BRANCHES
from webapp.forges.models import Connection
from webapp.forges.protocol import Job, Ref
from webapp.providers.models import Model
from webapp.repos.models import Repository
from webapp.threads.models import Thread, Turn, Verdict

RESULTS = TypeAdapter(list[CheckResult])
RUNS = TypeAdapter(list[Run])
RUNS_PERIOD = timedelta(days=1)
BASE_RUNS_KEPT = timedelta(hours=24)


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


class StatusComment(Numbered, RetryableJob):
    """Treadle's one comment about a task on an issue, or about why it started none."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    number = models.PositiveIntegerField()
    thread = models.ForeignKey(Thread, models.CASCADE, null=True, related_name="status_comments")
    refusal = models.TextField(blank=True)
    """Why the latest request was not taken."""
    comment_id = models.CharField(max_length=50, blank=True)
    written = models.CharField(max_length=64, blank=True)
    """A hash of its text."""


class Reply(Numbered, RetryableJob):
    """The pending or sent reply to a line comment of a review."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="replies")
    number = models.PositiveIntegerField()
    reply_to = models.TextField()
    ordinal = models.PositiveIntegerField()
    """The number by which the model refers to the comment."""
    after_event = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    tried = models.BooleanField(default=False)
    """A post was attempted, so the reply may be on the forge already."""
    sent = models.BooleanField(default=False)

    @property
    def repository(self) -> Repository:
        return self.thread.repository


class ReviewPost(RetryableJob):
    """A code review of a pull request. Its job posts each round, and starts one after a push."""

    thread = models.OneToOneField(Thread, models.CASCADE, related_name="+")
    posted_round = models.BigIntegerField(default=0)
    unasked_round = models.BigIntegerField(default=0)
    """The latest round that a push started. It is posted only if it has news."""
    failures = models.PositiveSmallIntegerField(default=0)
    note = models.TextField(blank=True)
    """Why the pull request's newest commit is not being reviewed."""

    @property
    def repository(self) -> Repository:
        return self.thread.repository

    def change(self, **fields: str | int) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=fields)


class PublishRetry(RetryableJob):
    """The next try at publishing, after one that failed."""

    thread = models.OneToOneField(Thread, models.CASCADE, related_name="+")
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="+")
    """The turn in which publishing failed, or the latest turn queued to retry it."""
    count = models.PositiveSmallIntegerField(default=0)
    """How many turns were queued."""

    @property
    def repository(self) -> Repository:
        return self.thread.repository


class Publication(Numbered, RetryableJob):
    """A thread's branch and pull request. Its job is the next check of their state and CI."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="publications")
    branch = models.TextField()
    target = models.TextField(blank=True)
    """The pull request's base branch. Empty for the branch that the thread began on."""
    head = models.CharField(max_length=64, blank=True)
    """The branch's newest commit whose changes the thread has."""
    in_pull = models.CharField(max_length=64, blank=True)
    """The newest `head` that the pull request is known to hold. A push can miss its merge."""
    seen = models.CharField(max_length=64, blank=True)
    """A fork's commit at a writer's latest request. The thread takes in no other."""
    pushed_at = models.DateTimeField(null=True)
    issue = models.PositiveIntegerField(null=True)
    """The issue that the pull request closes."""
    number = models.PositiveIntegerField(null=True)
    url = models.TextField(blank=True)
    state = models.CharField(max_length=10, blank=True)
    is_draft = models.BooleanField(default=False)
    adopted = models.BooleanField(default=False)
    """The thread began on an existing pull request, whose text it leaves alone."""
    foreign = models.BooleanField(default=False)
    """The adopted pull request is not Treadle's, so a review on it needs a mention."""
    inherited = models.BooleanField(default=False, db_default=False)
    """It goes on with the branch and pull request of a saved task's earlier run."""
    inherited_tree = models.CharField(max_length=64, blank=True, db_default="")
    """The files that the thread then began with, unless they had conflicts."""
    replace = models.BooleanField(default=False)
    """Since the pull request was closed, someone has asked for a new one."""

    # The commit that the pull request's text is about, and its verdict.
    described = models.CharField(max_length=64, blank=True)
    checks_passed = models.BooleanField(default=False)

    held = models.CharField(max_length=64, blank=True)
    """A hash of the changes to protected paths that wait for a person."""
    approved = models.CharField(max_length=64, blank=True)
    sealed_reason = models.BinaryField(default=b"")
    """Why the latest changes are not published."""

    ci_commit = models.CharField(max_length=64, blank=True)
    ci = models.JSONField(default=list)
    ci_fixed = models.JSONField(default=list)
    """The commits whose failed jobs were handed to the agent."""

    @property
    def repository(self) -> Repository:
        return self.thread.repository

    @property
    def base_branch(self) -> str:
        return self.target or self.thread.branch

    @property
    def from_fork(self) -> bool:
        return self.thread.is_on_a_fork

    @property
    def fork_refusal(self) -> str:
        """Returns why it cannot push to its fork, whatever the fork's author allows, or ""."""
        if not self.from_fork or self.state == "open":
            return ""
        why = f"whose pull request is {self.state}" if self.number else "from a copy of the task"
        return f"Treadle cannot push to a fork {why}. Download the patch from the task."

    @property
    def reason(self) -> str:
        return self.thread.key.text(self.sealed_reason)

    @property
    def has_ended(self) -> bool:
        return self.state in ("merged", "closed")

    def adds_nothing(self, thread: Thread) -> bool:
        """Says whether the thread has only what it inherited, and has never pushed."""
        tree = thread.checkpoint.tree if thread.checkpoint and self.inherited_tree else None
        return tree == self.inherited_tree and not self.pushed_at

    def jobs(self) -> list[Job]:
        return [Job(*each) for each in self.ci]

    def change(self, **fields: str | bytes | int | datetime | list[object] | None) -> None:
        """Saves only these fields, since turns and background jobs update different ones."""
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=fields)


def fork_branch(commit: str) -> str:
    """Returns a branch name for a fork's commit.

    It differs from the repository's own branches, because setups are cached by branch.
    """
    return f"fork/{commit[:12]}"


def publication_of(thread: Thread) -> Publication:
    """Returns the thread's current publication, or an unsaved one if it has none."""
    return thread.publications.order_by("pk").last() or next_publication(thread)


def next_publication(thread: Thread, issue: int | None = None) -> Publication:
    """Returns a new, unsaved publication.

    Its branch name holds none of the task's text, which must stay erasable.
    """
    earlier = thread.publications.count()
    name = f"issue-{issue}" if issue else "task"
    branch = f"{TASK_BRANCHES}{name}-{thread.pk.hex[:8]}" + (f"-{earlier + 1}" if earlier else "")
    return Publication(thread=thread, branch=branch, issue=issue)


class Commit(models.Model):
    """A commit to publish.

    It is stored before checks and pushes, so all workers make the same one.
    """

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="commits")
    sha = models.CharField(max_length=64)
    tree = models.CharField(max_length=64)
    checkpoint_tree = models.CharField(max_length=64)
    """The same files, but with the content of those in LFS."""
    parents = models.CharField(max_length=200, blank=True)
    base = models.CharField(max_length=64, blank=True)
    sealed_raw = models.BinaryField()
    environment = models.CharField(max_length=64, blank=True)
    """A hash of the environment in which the checks ran."""
    sealed_results = models.BinaryField(default=b"")
    sealed_proof = models.BinaryField(default=b"")
    sealed_screenshots = models.BinaryField(default=b"")
    screenshots_key = models.CharField(max_length=64, blank=True, default="")
    """A hash of the environment, pages and base with which they were taken."""
    status = models.CharField(max_length=64, blank=True)
    """A hash of the commit status that the forge was last sent."""
    sealed_description = models.BinaryField(default=b"")
    """The model's title and text for the pull request, so that a retry does not pay again."""
    handed_back_in = models.ForeignKey(Turn, models.SET_NULL, null=True, related_name="+")
    offered = models.BooleanField(default=False)
    """A push of this commit has begun."""
    pushed_at = models.DateTimeField(null=True)

    @property
    def results(self) -> list[CheckResult]:
        return RESULTS.validate_json(self.thread.key.text(self.sealed_results) or "[]")

    @property
    def proof(self) -> Proof | None:
        """Returns None if no check has run, or if they ran before Treadle made proofs."""
        stored = self.thread.key.text(self.sealed_proof)
        return Proof.model_validate_json(stored) if stored else None

    @property
    def screenshots(self) -> Screenshots | None:
        """Returns None if none were taken, or if they compare with another base."""
        stored = self.thread.key.text(self.sealed_screenshots)
        found = Screenshots.model_validate_json(stored) if stored else None
        return found if found and found.base == self.base else None

    @property
    def is_current(self) -> bool:
        """Says whether the commit has the thread's latest changes."""
        latest = self.thread.checkpoint
        return latest is not None and latest.tree == self.checkpoint_tree

    @property
    def passed(self) -> bool:
        """Says whether at least one check ran, and all that ran passed."""
        outcomes = {result.outcome for result in self.results}
        return outcomes - {"skipped"} == {"ok"}

    @property
    def verdict(self) -> Verdict:
        results = self.results
        if any(each.failed for each in results):
            return Verdict.FAILED
        if any(each.outcome == "not_started" for each in results):
            return Verdict.UNTESTED
        if any(each.already_failing for each in results):
            return Verdict.BASE_RED
        return Verdict.PASSED if self.passed else Verdict.NONE

    @property
    def is_fit_for_review(self) -> bool:
        """Says whether checks ran, and nothing fails but tests that fail on the base too."""
        return self.verdict in (Verdict.PASSED, Verdict.BASE_RED)


def checked_commit(thread: Thread) -> Commit | None:
    """Returns the commit on which the thread's current files were checked, if there is one.

    A fork has none at first, as it inherits only the verdict.
    """
    if not (thread.checkpoint and thread.checkpoint.tree == thread.checked_tree):
        return None
    checked = thread.commits.filter(checkpoint_tree=thread.checked_tree)
    return checked.exclude(sealed_results=b"").order_by("pk").last()


class BaseRun(models.Model):
    """A check's results on a base commit, which spare other tasks the run.

    They are sealed under the key of the task that ran the check, and so are erased, left out of
    backups and carried through a key rotation with that task's content.
    """

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="base_runs")
    key = models.CharField(max_length=64, db_index=True)
    """A keyed hash of the repository, the commit, the check and the environment."""
    is_shared = models.BooleanField()
    """False if the run may have been a mishap, so that only its own task uses it again."""
    sealed_runs = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
