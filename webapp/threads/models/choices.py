"""The values that the kind and status columns of threads and turns can take."""

from django.db import models


class Status(models.TextChoices):
    QUEUED = "queued"
    PREPARING = "preparing"
    RUNNING = "running", "Working"
    WAITING = "waiting", "Needs approval"
    COMPLETED = "completed", "Done"
    FAILED = "failed"
    CANCELLED = "cancelled", "Stopped"


class Outcome(models.TextChoices):
    """What people are shown: a status, a pause, or what keeps a completed task from being done.

    `results/outcome.py` derives it.
    """

    QUEUED = "queued"
    PREPARING = "preparing"
    RUNNING = "running", "Working"
    WAITING = "waiting", "Needs approval"
    PAUSED = "paused"
    HELD = "held", "Needs approval"
    UNPICKED = "unpicked", "Needs a pick"
    PLANNED = "planned", "Plan ready"
    CHECKS_FAILED = "checks_failed", "Checks failed"
    CI_FAILED = "ci_failed", "CI failed"
    FINDINGS = "findings", "Blocking findings"
    UNREVIEWED = "unreviewed", "Not fully reviewed"
    UNPUBLISHED = "unpublished", "Not published"
    LEFT_OUT = "left_out", "Work left out"
    UNTESTED = "untested", "Not tested"
    BASE_RED = "base_red", "No new failures"
    UNCHANGED = "unchanged", "No changes"
    COMPLETED = "completed", "Done"
    FAILED = "failed"
    CANCELLED = "cancelled", "Stopped"


class Verdict(models.TextChoices):
    """What came of an environment's checks, taken together."""

    PASSED = "passed"
    FAILED = "failed"
    UNTESTED = "untested"
    """None failed, but one could not test the change."""
    BASE_RED = "base_red"
    """Tests fail, and each of them fails on the base commit too."""
    NONE = "none"


class ThreadKind(models.TextChoices):
    """What a thread is for. `webapp/workers/kinds` has a module for the turns of each."""

    TASK = "task"
    REVIEW = "review"
    """Reviews a change. It never has a checkpoint, so nothing that it writes is published."""
    TRIAL = "trial"
    """Tries its repository's environment."""
    COMPARISON = "comparison"
    """Runs the tests of a task's attempts on each other's changes."""
    CASE_SEARCH = "case_search"
    """Finds an eval's cases in the history."""
    REPLAY = "replay"
    """One model's run on a case of an eval."""


class Job(models.TextChoices):
    """What a turn of a task is for."""

    AGENT = "agent"
    COMPACT = "compact"
    CHECK = "check"
    PUBLISH = "publish"
    UPDATE = "update"
    """Merges the base branch in. If there are conflicts, the turn becomes an agent's turn."""
    COMPARE = "compare"
    """The turns of a comparison, which answer no request."""
    EDIT = "edit"
    """Only holds the checkpoint of what changed in a kept sandbox. No worker runs it."""


class Cause(models.TextChoices):
    """Why a thread was erased."""

    REQUEST = "request", "on request"
    CLOSED = "closed", "when it was closed"
    IDLE = "idle", "after lying idle"
    RESTORE = "restore", "at a restore from backup"


WITHOUT_AGENT = (ThreadKind.TRIAL, ThreadKind.COMPARISON, ThreadKind.CASE_SEARCH)
OF_EVALS = (ThreadKind.CASE_SEARCH, ThreadKind.REPLAY)
CLAIMED = (Status.PREPARING, Status.RUNNING)
ACTIVE = (Status.QUEUED, *CLAIMED)
