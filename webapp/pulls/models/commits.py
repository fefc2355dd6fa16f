"""The commits that Treadle builds, with the results of their checks and of the base's."""

from datetime import timedelta

from django.db import models
from django.utils import timezone
from pydantic import TypeAdapter

from agent_worker.environment.checks import CheckResult
from agent_worker.proof.model import Proof
from agent_worker.proof.runs import Run
from agent_worker.proof.screenshots import Screenshots
from webapp.threads.models import Thread, Turn, Verdict

RESULTS = TypeAdapter(list[CheckResult])
RUNS = TypeAdapter(list[Run])
BASE_RUNS_KEPT = timedelta(hours=24)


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
