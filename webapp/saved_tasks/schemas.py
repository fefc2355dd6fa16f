"""Saved tasks as pages, API and command line show them. This imports no Django."""

from datetime import datetime, timedelta
from typing import Any, Literal
from uuid import UUID

from pydantic import ConfigDict

from agent_worker.lib.schema import Schema
from agent_worker.rules import Effort, Mode, Policy, Rules

SchemeName = Literal["standard", "hmac", "bearer"]


class _Shape(Schema):
    model_config = ConfigDict(from_attributes=True)


class Starter(_Shape):
    id: str
    name: str
    prompt: str
    schedule: str
    only_if_red: bool = False
    policy: Policy = "never"

    def values(self) -> dict[str, Any]:
        """Returns what it fills in, by the names of a saved task's fields."""
        return self.model_dump(exclude={"id", "policy"}) | {"rules": Rules(policy=self.policy)}


class SavedRepository(_Shape):
    id: int
    name: str
    paused: bool = False
    """Its runs have failed three times in a row, so it is skipped until someone resumes."""


class SavedRules(_Shape):
    mode: Mode
    policy: Policy
    folder: str
    web_search: bool
    auto_compact: bool
    effort: Effort


class IncomingWebhook(_Shape):
    url: str
    scheme: SchemeName
    refusal: str = ""
    """When and why an authentic message was last turned away, unless one was taken since."""
    secret: str | None = None
    """Given only when it is set."""


class SavedTaskInfo(_Shape):
    id: UUID
    url: str
    version: int
    name: str
    prompt: str
    owner: str
    """The email address of the person as whom the schedule and the webhook start it."""
    repositories: list[SavedRepository]
    references: list[SavedRepository]
    branch: str
    model: str | None
    """Null stands for the team's first model that fits."""
    rules: SavedRules
    zdr: bool
    publish: bool
    only_if_red: bool
    schedule: str
    schedule_in_words: str
    time_zone: str
    next_runs: list[datetime]
    """The next five times, in its time zone."""
    paused: str
    """Why neither the schedule nor the webhook starts it. Empty if they do."""
    webhook: IncomingWebhook | None


class RunInfo(_Shape):
    id: int
    created_at: datetime
    due_at: datetime | None
    """The time of the schedule that it stands for."""
    cause: Literal["schedule", "webhook", "manual"]
    user: str
    repository: SavedRepository
    state: Literal["started", "skipped", "failed"]
    """`failed` means that no task could be started. A task's own failure is in `outcome`."""
    reason: str
    task: UUID | None
    outcome: str | None
    label: str
    """The state or the task's outcome, in the words of the pages."""
    pull_url: str

    @property
    def is_late(self) -> bool:
        return self.due_at is not None and self.created_at - self.due_at > timedelta(minutes=5)


class Started(_Shape):
    runs: list[RunInfo]
    """One for each repository."""
