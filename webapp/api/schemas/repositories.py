"""Repositories and their settings."""

from agent_worker.review.findings import Severity
from webapp.api.schemas.base import Named, Shape


class Finding(Shape):
    subject: str
    text: str


class Repository(Named):
    url: str
    ready: bool
    """False until its deploy key has been added."""
    deploy_key: str | None
    """The public key to add to the remote. Only admins see it."""
    on_forge: bool
    """It is attached through a forge's connection, so it has issues and pull requests."""
    default_branch: str
    branches: list[str]
    zdr: bool
    """Zero data retention is on, here or in another entry for the same repository."""
    limited: bool
    members: list[str] | None
    """For admins: the email addresses of those who may use it while it is limited."""
    instructions: str | None
    """The repository's instructions for the agent. Only admins see them."""
    findings: list[Finding] | None
    """For admins: what Treadle found when it last checked its access."""


class ReviewSettings(Shape):
    model: Named | None
    least_severity: Severity
    """Findings below it are not posted on a pull request."""
    reviews_own_changes: bool
    fix_rounds: int
    """How often in a turn blocking findings on Treadle's own change go back to the agent."""
