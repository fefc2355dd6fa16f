"""A task's checks, branch and pull request."""

from typing import Literal

from pydantic import Field

from agent_worker.proof.model import Proof
from agent_worker.proof.screenshots import Screenshots
from webapp.api.schemas.base import Shape


class Check(Shape):
    command: str
    outcome: Literal["ok", "failed", "timed_out", "interrupted", "skipped", "not_started"]
    """`not_started` if no test passed and none newly fails, or an automatic check cannot start."""
    exit_code: int | None
    tail: str
    base_fails: bool
    """The command fails on the base commit as well, though perhaps for another reason."""
    base_tail: str
    """Its output on the base commit, if it fails there."""
    already_failing: bool = False
    """It fails only for tests that fail on the base commit too."""
    detail: str = ""
    """Why it counts as failed, where the exit code and the tests do not show that."""


class TaskChecks(Shape):
    outcome: Literal["passed", "failed", "base_red", "none"]
    """`base_red` if only tests that fail on the base commit too fail.

    `none` if no check has run on the task's files as they now are.
    """
    results: list[Check] = []
    proof: Proof | None = None
    screenshots: Screenshots | None = Field(None, exclude_if=lambda value: value is None)
    """Absent unless the environment names a dev server, and these files have been pictured."""


class Checks(Shape):
    commit: str
    current: bool
    """The commit has the task's latest changes."""
    passed: bool
    results: list[Check]
    proof: Proof | None = None
    screenshots: Screenshots | None = None


class Job(Shape):
    name: str
    state: Literal["pending", "passed", "failed"]
    url: str


class PullRequest(Shape):
    number: int
    url: str
    state: str
    draft: bool
    ci: list[Job]


class Publication(Shape):
    branch: str
    base_branch: str
    head: str | None
    """Null until the branch exists on the remote."""
    up_to_date: bool
    """The branch has all the task's changes."""
    problem: str | None
    """Why the latest changes are not published."""
    held: str | None
    """A hash of the changes to protected paths. Pass it as `approve` to publish them."""
    pull_request: PullRequest | None
    checks: Checks | None
