"""The API's responses. The command line reads them too, so these import no Django."""

from webapp.api.schemas.base import Dollars, Error, Fault, Named, Page, Problem, Shape
from webapp.api.schemas.estimates import AttemptEstimate, Estimate
from webapp.api.schemas.events import Events, NumberedEvent
from webapp.api.schemas.publishing import Check, Checks, Job, Publication, PullRequest, TaskChecks
from webapp.api.schemas.repositories import Finding, Repository, ReviewSettings
from webapp.api.schemas.tasks import (
    Attempt,
    Changes,
    LeftOut,
    Outcome,
    Receipt,
    Reference,
    Rules,
    Status,
    Task,
    TaskRepository,
    Usage,
)
from webapp.api.schemas.team import Me, Model

__all__ = [
    "Attempt",
    "AttemptEstimate",
    "Changes",
    "Check",
    "Checks",
    "Dollars",
    "Error",
    "Estimate",
    "Events",
    "Fault",
    "Finding",
    "Job",
    "LeftOut",
    "Me",
    "Model",
    "Named",
    "NumberedEvent",
    "Outcome",
    "Page",
    "Problem",
    "Publication",
    "PullRequest",
    "Receipt",
    "Reference",
    "Repository",
    "ReviewSettings",
    "Rules",
    "Shape",
    "Status",
    "Task",
    "TaskChecks",
    "TaskRepository",
    "Usage",
]
