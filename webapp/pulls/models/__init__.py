"""The tables of issues, pull requests and commits."""

from webapp.pulls.models.base import Numbered, RetryableJob
from webapp.pulls.models.comments import Reply, ReviewPost, StatusComment
from webapp.pulls.models.commits import (
    BASE_RUNS_KEPT,
    RESULTS,
    RUNS,
    BaseRun,
    Commit,
    checked_commit,
)
from webapp.pulls.models.publications import (
    Publication,
    PublishRetry,
    fork_branch,
    next_publication,
    publication_of,
)
from webapp.pulls.models.requests import RUNS_PERIOD, Delivery, Trigger, Workflow, workflow_of

__all__ = [
    "BASE_RUNS_KEPT",
    "RESULTS",
    "RUNS",
    "RUNS_PERIOD",
    "BaseRun",
    "Commit",
    "Delivery",
    "Numbered",
    "Publication",
    "PublishRetry",
    "Reply",
    "RetryableJob",
    "ReviewPost",
    "StatusComment",
    "Trigger",
    "Workflow",
    "checked_commit",
    "fork_branch",
    "next_publication",
    "publication_of",
    "workflow_of",
]
